# Cases for deploy.yaml, which need no server.
#
#   stepwell test examples/deploy.yaml
cases:
  - name: a release that becomes healthy stays live
    input: {version: v7}
    steps:
      current: {output: releases/v6}
      health: [{output: starting}, {output: healthy}]   # one for each round
    expect:
      steps: {rollback: skipped}
      state: {result: v7 is live}

  - name: a release that never becomes healthy is rolled back
    steps:
      current: {output: releases/v1}
      health: {output: starting}
    expect:
      status: failed
      error: still false after 5 rounds
      with:
        rollback: {script: ln -sfn releases/v1 live && readlink live}
