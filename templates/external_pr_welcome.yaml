# Greets someone from outside the project when they open a pull request. It needs no model.
id: external_pr_welcome
name: Welcome a contributor
description: Comments on an outsider's new pull request.
enabled: false
triggers:
  - {type: event, event: ExternalPrDetected}
steps:
  - id: greet
    label: Say hello
    bodyKey: github.comment
    with:
      repo: "{{ repo_owner }}/{{ repo_name }}"
      key: welcome                 # one greeting for a pull request, however many runs there are
      # The link is relative to the pull request's own address.
      body: |
        Thank you for this pull request{% if author | default('') %}, @{{ author }}{% endif %}!

        A maintainer will look at it. Meanwhile, the [contributor guide](../blob/HEAD/CONTRIBUTING.md) says what we look for.
    retryPolicy: {maxAttempts: 4}
    outputKey: welcome_comment_url
