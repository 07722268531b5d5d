cases:
  - name: an approval merges the reviewed commit
    input: {repo_full_name: acme/app, pr_number: 7}
    steps:
      space: &checkout
        output: space-1
        writes:
          pr_text: Adds subtraction.
          pr_url: https://github.com/acme/app/pull/7
          pr_diff_whole: true
          head_sha: 9f9f9f9f9f9f9f9f9f9f9f9f9f9f9f9f9f9f9f9f
          base_ref: main
      gate: {decision: approved}
    expect:
      steps: {notify_changes: skipped}
      with:
        merge: {sha: 9f9f9f9f9f9f9f9f9f9f9f9f9f9f9f9f9f9f9f9f, base: main, method: squash}

  - name: a rejection merges nothing, whatever its reason says
    input: {repo_full_name: acme/app, pr_number: 7}
    steps:
      space: *checkout
      gate: {decision: rejected, reason: not approved}
    expect:
      steps: {merge: skipped, notify_changes: completed}

  - name: silence is no approval
    input: {repo_full_name: acme/app, pr_number: 7}
    steps:
      space: *checkout
      gate: {timeout: true}
    expect: {status: failed, steps: {merge: pending}}
