# One step asks a model to sort a message, and the answer is checked before anything acts on it.
#
#   STEPWELL_MODEL=anthropic:claude-haiku-4-5 stepwell run examples/classify.yaml -i text="How do I export a report?"
id: classify
name: Sort a message
inputs:
  - {key: text, type: multiline, default: The app crashes whenever I press Save.}
  - {key: agent, type: text, help: An agent to ask in place of STEPWELL_MODEL}
steps:
  - id: sort
    bodyKey: conversation.promptAgent
    with:
      agentId: "{{ agent | default(none) }}"
      prompt: "Is this message a bug, a question or praise?\n\n{{ text }}"
    outputSchema:
      type: object
      properties: {kind: {enum: [bug, question, praise]}}
      required: [kind]
      additionalProperties: false
    outputKey: answer

  - id: route
    bodyKey: pipeline.set
    with: {value: "{{ {'bug': 'engineering', 'question': 'support', 'praise': 'everyone'}[answer.kind] }}"}
    outputKey: team
