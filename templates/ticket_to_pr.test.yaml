cases:
  - name: the ticket's branch is pushed, and its pull request gets the critique
    event: TicketAssigned
    input: &ticket {repo_full_name: acme/app, ticket_id: T-1, ticket_title: Multiply}
    steps:
      setup_branch: {output: agent/T-1}
      open_pr: {output: 8}
    expect:
      with: {push: {branch: agent/T-1}}
      steps: {comment: completed}
      state: {pr_number: 8}

  - name: with no change, nothing is pushed
    input: *ticket
    steps:
      commit: {error: nothing in the checkout was changed}
    expect: {status: failed, steps: {push: pending}}

  - name: a ticket that names no repository starts nothing
    event: TicketAssigned
    input: {ticket_id: T-2, ticket_title: Sign the contract}
    expect: {status: refused, error: repo_full_name}
