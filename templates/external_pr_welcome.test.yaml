cases:
  - name: the greeting is tried again when GitHub is down
    event: ExternalPrDetected
    input: {repo_owner: acme, repo_name: app, pr_number: 7, author: mona}
    steps:
      greet: [{error: GitHub answered 502}, {output: "https://github.com/acme/app/pull/7#issuecomment-1"}]
    expect:
      state: {welcome_comment_url: "https://github.com/acme/app/pull/7#issuecomment-1"}
