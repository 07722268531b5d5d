cases:
  - name: no skill need be named
    steps:
      scan: {output: {scanned: 2, quarantined: [risky]}}
    expect:
      state: {skill_scan_summary: {scanned: 2, quarantined: [risky]}}
