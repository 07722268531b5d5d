cases:
  - name: the report is written although there is no model
    input: {repo_full_name: acme/app}
    steps:
      scan:
        output:
          findings:
            - {number: 1, id: OSV-2020-1, package: left, version: "1.0", severity: high, summary: Bad., fixedIn: [], files: [uv.lock]}
      report: {output: One finding.}
      explain: {error: the agent has no model}
      explained_report: {output: "One finding, unexplained."}
    expect:
      steps: {explained_report: completed}
      state: {consolidated_findings: "One finding, unexplained."}

  - name: with no findings, no model is asked
    input: {repo_full_name: acme/app}
    steps:
      scan: {output: {findings: []}}
      report: {output: No known advisories.}
    expect:
      steps: {space: skipped, explain: skipped}
      state: {consolidated_findings: No known advisories.}

  - name: a scan that could not run fails the run
    input: {repo_full_name: acme/app}
    steps:
      scan: {error: there is no database}
    expect: {status: failed, error: there is no database}
