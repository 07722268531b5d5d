cases:
  - name: one ecosystem is enough for a report
    input: {repo_full_name: acme/app}
    steps:
      <<: &none
        check_dart: &absent {route: false}
        check_rust: *absent
        check_npm: *absent
        check_pnpm: *absent
        check_yarn: *absent
        check_python: *absent
        check_go: *absent
      check_go: {route: true}
      audit_go: {output: One package is old.}
      consolidate: {output: The report.}
    expect:
      steps: {audit_python: skipped, nothing_found: skipped}
      state: {consolidated_findings: The report.}

  - name: with none, it says so and asks no model
    input: {repo_full_name: acme/app}
    steps: *none
    expect:
      steps: {consolidate: skipped, nothing_found: completed}
