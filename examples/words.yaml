# Calls a Python function of your own, which is in words.py.
#
#   STEPWELL_BODIES=examples/words.py stepwell run examples/words.yaml
#
# If `stepwell up` is running, it is the one that needs STEPWELL_BODIES.
id: words
name: Commonest words
inputs:
  - {key: text, type: multiline, default: "A step a day, and step by step the well is dug: a deep well."}
  - {key: top, type: number, default: 3}
steps:
  - id: count
    bodyKey: words.commonest
    with: {text: "{{ text }}", top: "{{ top }}"}   # checked against the function's signature
    outputKey: commonest
