cases:
  - name: greets once approved
    steps:                         # stand-ins for the steps that have side effects
      today: {output: Monday}
      ask: {decision: approved}
    expect:
      state: {greeting: "Have a good Monday, world!"}

  - name: a rejection greets nobody
    steps:
      ask: {decision: rejected}
    expect:
      status: failed
      steps: {greet: pending}
