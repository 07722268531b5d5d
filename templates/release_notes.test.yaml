cases:
  - name: a merge drafts the entry
    event: PullRequestStatusChanged
    input: {status: merged, repo_full_name: acme/app, pr_number: 7}
    steps:
      collect: {output: {title: Subtraction, body: Adds a minus key., commits: [Add sub], commitsLeftOut: 0}}
      draft: {output: You can subtract.}
    expect:
      state: {release_notes: You can subtract.}
