# prReview.finalize starts this as a run of its own, so that the review's run ends at once and the question waits in
# the approvals inbox. It is not in the catalogue.
id: publish_review
name: Publish a review
suspendedStepTimeout: 8d
inputs:
  - {key: repo_full_name, type: text, required: true}
  - {key: pr_number, type: number, required: true}
  - {key: consolidated_findings, type: multiline, required: true}
  - {key: head_sha, type: text}
steps:
  - id: ask
    label: Publish the review?
    bodyKey: human.gate
    with:
      prompt: |
        Post this review on {{ repo_full_name }}#{{ pr_number }}?

        {{ consolidated_findings }}
      show:
        - {title: As it will look, markdown: "{{ consolidated_findings }}"}
    timeout: 7d
    continueOnFail: true           # a review that nobody wants lapses, and alarms no one
    outputKey: approval

  - id: publish
    after: [{step: ask, route: approved}]
    bodyKey: prReview.comment
    retryPolicy: {maxAttempts: 4}
    outputKey: published

  - id: drop
    kind: join
    after: [{step: ask, route: rejected}, {step: ask, outcome: failed}]
