# Opens a ticket for each team, and waits until all have answered.
#
#   stepwell run examples/sign-off.yaml        # then, from another terminal:
#   stepwell tickets
#   stepwell tickets complete TICKET --result "fine by us"
id: sign-off
name: Get a release signed off
suspendedStepTimeout: 7d
inputs:
  - {key: version, type: text, default: 1.4.0}
  - {key: teams, type: json, default: [legal, security]}
steps:
  - id: ask
    kind: forEach
    items: "{{ teams }}"
    bodyKey: ticket.create
    with: {title: "Sign off version {{ version }}", assignee: "{{ item }}"}
    outputKey: asked

  - id: wait                       # fails the run if a ticket fails or is cancelled
    bodyKey: ticket.wait
    with: {ticketIds: "{{ asked | map(attribute='id') | list }}"}
    outputKey: answers

  - id: report
    bodyKey: pipeline.set
    with: {value: "{% for ticket in answers %}{{ ticket.assignee }}: {{ ticket.result }}. {% endfor %}"}
    outputKey: result
