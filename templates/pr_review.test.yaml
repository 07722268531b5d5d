cases:
  - name: three reviewers' findings are rated together
    input: {repo_full_name: acme/app, pr_number: 7}
    steps:
      setup: &checkout {output: space-1, writes: {pr_text: Adds subtraction., review_level_reporting_brief: Be brief.}}
      engineer_review: {output: {findings: [{severity: major, title: It adds}]}}
      qa_review: {output: {findings: [{severity: nit, title: No test}]}}
      architect_review: {output: {findings: []}}
    expect:
      steps: {security_review: skipped, perf_review: skipped}
      with:
        finalize: {findings: [{severity: major, title: It adds}, {severity: nit, title: No test}]}

  - name: a thorough review adds security and speed
    input: {repo_full_name: acme/app, pr_number: 7, review_level: thorough}
    steps: {setup: *checkout}
    expect:
      steps: {security_review: completed, perf_review: completed}

  - name: a reviewer's failure is never taken for a clean review
    input: {repo_full_name: acme/app, pr_number: 7, review_level: light}
    steps:
      setup: *checkout
      engineer_review: {error: the model is overloaded}
    expect: {status: failed, steps: {finalize: pending}}
