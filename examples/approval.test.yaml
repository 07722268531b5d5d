# Cases for approval.yaml, which need no server.
#
#   stepwell test examples/approval.yaml
cases:
  - name: an approval sends it
    steps:
      review: {decision: approved, values: {audience: everyone}}
    expect:
      steps: {send: completed, shelve: skipped}

  - name: a rejection shelves it
    steps:
      review: {decision: rejected, reason: not before Monday}
    expect:
      steps: {send: skipped}
      state: {result: "Not sent: not before Monday"}

  - name: silence is no approval
    steps:
      review: {timeout: true}
    expect: {status: failed, error: suspendedStepTimeout}
