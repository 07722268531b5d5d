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
      look: &ready {output: {result: ready, reasons: [], checks: [{name: tests, result: passed}]}, route: ready}
      look_again: *ready
      gate: {decision: approved}
      last_look: *ready
    expect:
      steps: {notify_changes: skipped}
      with:
        merge: {sha: 9f9f9f9f9f9f9f9f9f9f9f9f9f9f9f9f9f9f9f9f, base: main, method: squash}

  - name: a rejection merges nothing, whatever its reason says
    input: {repo_full_name: acme/app, pr_number: 7}
    steps:
      space: *checkout
      look: *ready
      look_again: *ready
      gate: {decision: rejected, reason: not approved}
    expect:
      steps: {merge: skipped, notify_changes: completed}

  - name: silence is no approval
    input: {repo_full_name: acme/app, pr_number: 7}
    steps:
      space: *checkout
      look: *ready
      look_again: *ready
      gate: {timeout: true}
    expect: {status: failed, steps: {merge: pending}}

  - name: a draft is not reviewed, and nobody is asked
    input: {repo_full_name: acme/app, pr_number: 7}
    steps:
      space: *checkout
      look: {output: {result: blocked, reasons: [it is a draft], checks: []}, route: blocked}
    expect:
      steps: {review: skipped, gate: skipped, merge: skipped}
      state: {not_ready: "Nobody was asked to merge #7: it is a draft."}

  - name: nobody is asked if a check fails during the review
    input: {repo_full_name: acme/app, pr_number: 7}
    steps:
      space: *checkout
      look: *ready
      look_again: &failed {output: {result: blocked, reasons: [the check tests failed], checks: []}, route: blocked}
    expect:
      steps: {gate: skipped, merge: skipped, no_longer_ready: completed}

  - name: an approval does not merge what has failed since
    input: {repo_full_name: acme/app, pr_number: 7}
    steps:
      space: *checkout
      look: *ready
      look_again: *ready
      gate: {decision: approved}
      last_look: *failed
    expect: {status: failed, error: "the check tests failed, so it was not merged"}

  - name: a push to a draft starts nothing
    event: PullRequestPushed
    trigger: {repo_full_name: acme/app, pr_number: 7, draft: true}
    expect: {status: filtered}
