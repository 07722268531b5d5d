# An agent plans the work for a goal. Nothing more runs until a person approves the plan, or a part of it.
#
#   export STEPWELL_MODEL=anthropic:claude-sonnet-5-5 ANTHROPIC_API_KEY=...
#   stepwell run examples/plan.yaml -i goal="Compare three ways to version an API"     # then, from another terminal:
#   stepwell plans
#   stepwell plans show PLAN
#   stepwell plans approve PLAN        # or a part of it, with --part KEY
id: plan
name: Plan and carry out a goal
suspendedStepTimeout: 7d
inputs:
  - {key: goal, type: multiline, required: true}
  - {key: planner, type: text, help: An agent's id. Without one STEPWELL_MODEL plans.}
steps:
  - id: ticket
    bodyKey: ticket.create
    with: {title: "{{ goal.split() | join(' ') | truncate(100) }}", body: "{{ goal }}"}
    outputKey: ticket

  - id: propose
    bodyKey: orchestration.propose
    with: {goal: "{{ goal }}", agentId: "{{ planner | default(null) }}", ticketId: "{{ ticket.id }}"}
    outputKey: plan

  - id: ended
    bodyKey: flow.waitForEvent
    with:
      event: PlanStatusChanged
      match: {plan_id: "{{ plan.id }}", status: [completed, failed, rejected, cancelled]}
    outputKey: ended

  - id: read                       # the plan has completed the ticket, with its deliverable as the result
    when: "{{ ended.status == 'completed' }}"
    bodyKey: ticket.get
    with: {ticketId: "{{ ticket.id }}"}
    outputKey: ticket

  - id: give_up
    after: [ended]
    when: "{{ ended.status != 'completed' }}"
    bodyKey: ticket.cancel
    with: {ticketId: "{{ ticket.id }}", reason: "Its plan is {{ ended.status }}."}
    outputKey: ticket
