# Drafts an announcement, and waits for a person before it goes out. The wait survives restarts.
#
#   stepwell run examples/approval.yaml        # asks at the prompt; or, from another terminal:
#   stepwell approve RUN --value audience=everyone
#   stepwell reject RUN --reason "not before Monday"
id: approval
name: Announce a release
inputs:
  - {key: version, type: text, default: 1.4.0}
steps:
  - id: draft
    bodyKey: pipeline.set
    with: {value: "Version {{ version }} is out."}
    outputKey: draft

  - id: review
    bodyKey: human.gate
    with:
      prompt: "Send this announcement? {{ draft }}"
      approvers: [admin]           # tokens' names; a new home's token is called admin
      form:
        - {key: audience, type: select, options: [team, everyone], default: team}
    outputKey: review

  - id: send
    after: [{step: review, route: approved}]
    bodyKey: pipeline.bashScript
    with:
      script: echo "To {{ review.values.audience }}:" {{ draft }} | tee -a outbox.txt
    idempotent: false              # never sent twice, even after a crash
    outputKey: result

  - id: shelve                     # without this route, a rejection would fail the run
    after: [{step: review, route: rejected}]
    bodyKey: pipeline.set
    with: {value: "Not sent: {{ review.reason or 'no reason given' }}"}
    outputKey: result
