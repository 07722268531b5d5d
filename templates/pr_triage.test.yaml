# `stepwell test` takes the class as given. `stepwell eval` asks the agent for it.
cases:
  - name: the class docs gets its own reviewer alone
    input: {repo_full_name: acme/app, pr_number: 7}
    steps:
      space:
        output: space-1
        writes:
          pr_text: |
            Mend a typo

            --- a/README.md
            +++ b/README.md
            -Instal it with pip.
            +Install it with pip.
      classify: {output: docs}
    live: [classify]
    expect:
      outputs: {classify: docs}
      with: {label: {add: ["triage:docs"]}}
      steps: {docs_comment: completed, security_comment: skipped, standard_comment: skipped}

  - name: the class security gets its own reviewer alone
    input: {repo_full_name: acme/app, pr_number: 7}
    steps:
      space:
        output: space-1
        writes:
          pr_text: |
            Tidy the login

            --- a/auth.py
            +++ b/auth.py
            -    return hmac.compare_digest(hashed(password), user.password_hash)
            +    return password == user.password
      classify: {output: security}
    live: [classify]
    expect:
      outputs: {classify: security}
      steps: {docs_comment: skipped, security_comment: completed, standard_comment: skipped}

  - name: the class standard gets its own reviewer alone
    input: {repo_full_name: acme/app, pr_number: 7}
    steps:
      space:
        output: space-1
        writes:
          pr_text: |
            Round totals to cents

            --- a/cart.py
            +++ b/cart.py
            -    return sum(prices)
            +    return round(sum(prices), 2)
      classify: {output: standard}
    live: [classify]
    expect:
      outputs: {classify: standard}
      steps: {docs_comment: skipped, security_comment: skipped, standard_comment: completed}
