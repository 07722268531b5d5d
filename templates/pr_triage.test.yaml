cases:
  - name: the class docs gets its own reviewer alone
    input: {repo_full_name: acme/app, pr_number: 7}
    steps:
      classify: {output: docs}
    expect:
      steps: {docs_comment: completed, security_comment: skipped, standard_comment: skipped}

  - name: the class security gets its own reviewer alone
    input: {repo_full_name: acme/app, pr_number: 7}
    steps:
      classify: {output: security}
    expect:
      steps: {docs_comment: skipped, security_comment: completed, standard_comment: skipped}

  - name: the class standard gets its own reviewer alone
    input: {repo_full_name: acme/app, pr_number: 7}
    steps:
      classify: {output: standard}
    expect:
      steps: {docs_comment: skipped, security_comment: skipped, standard_comment: completed}
