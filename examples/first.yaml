# A check-up of this machine: three branches run side by side, and a last step reports on them.
#
#   stepwell run examples/first.yaml
#   stepwell run examples/first.yaml -i 'tools=["node", "cargo"]'
id: first
name: Machine check-up
inputs:
  - {key: tools, type: json, default: [bash, git, python3, docker], help: The programs to look for}
steps:
  - id: system
    bodyKey: pipeline.bashScript
    with: {script: uname -sm}
    outputKey: system              # later steps read the output as {{ system }}

  - id: disk
    after: []                      # waits for nothing, so it starts with the run
    bodyKey: pipeline.bashScript
    with:
      script: df -Pk . | awk 'NR == 2 { print int($4 / 1048576) }'
      parse: json                  # a number, not text
    outputKey: freeGb

  - id: tools
    after: []
    kind: forEach                  # once for each item, eight at a time
    items: "{{ tools }}"
    itemKey: tool
    bodyKey: pipeline.bashScript
    with:
      # A value reaches a script as one word, whatever it holds: it is never read as code.
      script: if command -v {{ tool }} > /dev/null; then echo {{ tool }}; fi
    outputKey: found               # the list of results, in the items' order

  - id: report
    after: [system, disk, tools]
    bodyKey: pipeline.set
    with:
      value: |
        This is {{ system }}, with {{ freeGb }} GB free{{ ', which is little' if freeGb < 5 else '' }}.
        Installed: {{ found | select | join(', ') or 'nothing' }}
        Missing: {{ tools | reject('in', found) | join(', ') or 'nothing' }}
    outputKey: report
