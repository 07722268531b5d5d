# Takes a ticket to a coding agent, which gets three tries to make the tests pass. A person then approves the change,
# rejects it, or sends it back with a reason. The work stays on a branch of its own; your checkout is not touched.
#
# With the secret ANTHROPIC_API_KEY set:
#
#   stepwell agents set coder --preset claude-code
#   stepwell run examples/fix.yaml -i repo="$PWD" -i test="make test" -i ticket_id=7 -i ticket_title="Totals are off by one"
id: fix
name: Fix a ticket
inputs:
  - {key: repo, type: text, required: true, help: A registered repository or a folder}
  - {key: test, type: text, default: make test, help: The command that runs the tests}
  - {key: ticket_id, type: text, required: true}
  - {key: ticket_title, type: text, required: true}
  - {key: ticket_body, type: multiline, default: ""}
steps:
  - id: space
    bodyKey: messaging.createSpace
    with: {repoIds: ["{{ repo }}"], mode: chat, spaceName: "Ticket {{ ticket_id }}"}

  - id: work                         # another round each time the reviewer sends it back
    repeat: {max: 5}
    steps:
      - id: try
        repeat: {max: 3, until: "{{ tests.exitCode == 0 }}"}
        steps:
          - id: code
            bodyKey: conversation.promptAgent
            with:
              agentId: coder
              session: continue      # one conversation, so it remembers what it has tried
              prompt: |
                Resolve this ticket, and then say in a few lines what your whole change does.

                {{ ticket_title }}
                {{ ticket_body }}
                {% if review is defined %}
                The reviewer sent your change back: {{ review.reason }}
                {% endif %}
                {% if tests is defined and tests.exitCode != 0 %}
                The tests fail with your change:
                {{ tests.stdout[-4000:] }}
                {% endif %}
            timeout: 30m
            outputKey: summary

          - id: run_tests            # confined, as is any script in a checkout where an agent has worked
            bodyKey: pipeline.bashScript
            with:
              script: bash -c "$TEST" 2>&1
              env: {TEST: "{{ test }}"}
              cwd: "{{ repo_local_path }}"
              parse: result
            timeout: 15m
            outputKey: tests

      - id: commit
        bodyKey: git.commit
        with: {message: "{{ ticket_title }} ({{ ticket_id }})"}
        outputKey: change

      - id: review
        bodyKey: human.gate
        with:
          prompt: "Accept this fix for **{{ ticket_title }}**? The tests pass."
          show:
            - {title: What the agent says, text: "{{ summary }}"}
            - {title: The change, diff: "{{ change.diff }}"}
        outputKey: review

  - id: branch
    bodyKey: pipeline.set
    with: {value: "stepwell/{{ pipeline_space_id }}"}
    outputKey: branch
