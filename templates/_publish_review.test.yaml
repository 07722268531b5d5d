cases:
  - name: an approval posts it
    input: {repo_full_name: acme/app, pr_number: 7, consolidated_findings: Fine.}
    steps:
      ask: {decision: approved}
    expect:
      steps: {publish: completed}

  - name: a rejection drops it
    input: {repo_full_name: acme/app, pr_number: 7, consolidated_findings: Fine.}
    steps:
      ask: {decision: rejected}
    expect:
      steps: {publish: skipped}

  - name: silence lets it lapse
    input: {repo_full_name: acme/app, pr_number: 7, consolidated_findings: Fine.}
    steps:
      ask: {timeout: true}
    expect:
      steps: {publish: skipped}
