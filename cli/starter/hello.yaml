# yaml-language-server: $schema=.stepwell.schema.json
id: hello
name: Greet, with approval
inputs:
  - {key: name, type: text, default: world}
steps:
  - id: today
    bodyKey: pipeline.bashScript
    with: {script: date +%A}
    outputKey: day

  - id: ask                        # a step follows the one above, unless it has `after`
    bodyKey: human.gate
    with: {prompt: "Wish {{ name }} a good {{ day }}?"}

  - id: greet
    bodyKey: pipeline.set
    with: {value: "Have a good {{ day }}, {{ name }}!"}
    outputKey: greeting
