cases:
  - name: the merged findings are posted
    input: {repo_full_name: acme/app, pr_number: 7}
    steps:
      space: &checkout {output: space-1, writes: {pr_text: Adds subtraction., pr_diff_whole: true}}
      consolidate: {output: Two problems.}
    expect:
      steps: {comment: completed}
      state: {consolidated_findings: Two problems.}

  - name: half a review is not posted
    input: {repo_full_name: acme/app, pr_number: 7}
    steps:
      space: *checkout
      security_review: {error: the model is overloaded}
    expect: {status: failed, steps: {comment: pending}}
