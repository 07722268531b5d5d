cases:
  - name: the summary is kept
    event: TicketCompleted
    input: {ticket_id: T-1}
    steps:
      cleanup: {output: {scope: ticket T-1, removed: [], kept: []}}
    expect:
      state: {cleanup_result: {scope: ticket T-1, removed: [], kept: []}}
