cases:
  - name: three reviewers' findings are rated together
    input: {repo_full_name: acme/app, pr_number: 7}
    steps:
      setup: &checkout
        output: space-1
        writes:
          pr_text: Adds subtraction.
          review_level_reporting_brief: Be brief.
          head_sha: 9f9f9f9f9f9f9f9f9f9f9f9f9f9f9f9f9f9f9f9f
      changes: &all {output: {since: null, diff: null, posted: null}, route: new}
      engineer_review: {output: {findings: [{severity: major, title: It adds}]}}
      qa_review: {output: {findings: [{severity: nit, title: No test}]}}
      architect_review: {output: {findings: []}}
    expect:
      steps: {security_review: skipped, perf_review: skipped}
      with:
        finalize: {findings: [{severity: major, title: It adds}, {severity: nit, title: No test}]}

  - name: a thorough review adds security and speed
    input: {repo_full_name: acme/app, pr_number: 7, review_level: thorough}
    steps: {setup: *checkout, changes: *all, gather: {output: []}}
    expect:
      steps: {security_review: completed, perf_review: completed}

  - name: a reviewer's failure is never taken for a clean review
    input: {repo_full_name: acme/app, pr_number: 7, review_level: light}
    steps:
      setup: *checkout
      changes: *all
      engineer_review: {error: the model is overloaded}
    expect: {status: failed, steps: {finalize: pending}}

  - name: with no findings there is no second look
    input: {repo_full_name: acme/app, pr_number: 7, review_level: light}
    steps:
      setup: *checkout
      changes: *all
      engineer_review: {output: {findings: []}}
    expect:
      steps: {second_look: skipped, finalize: completed}

  - name: a push that brings nothing new asks no model
    input: {repo_full_name: acme/app, pr_number: 7}
    steps:
      setup: *checkout
      changes: {output: {since: 9f9f, diff: "", posted: Fine.}, route: nothing}
    expect:
      steps: {engineer_review: skipped, consolidate: skipped, finalize: skipped}
