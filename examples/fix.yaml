# Takes a ticket to a coding agent, which gets three tries to make the tests pass. A person then approves the change,
# rejects it, or sends it back with a reason. The work stays on a branch of its own; your checkout is not touched.
#
#   stepwell agents set coder --model anthropic:claude-sonnet-5-5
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

  - id: base
    bodyKey: pipeline.bashScript
    with: {script: git rev-parse HEAD, cwd: "{{ repo_local_path }}"}
    outputKey: base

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
              prompt: |
                Resolve this ticket, and then say in a few lines what you changed.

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

          - id: run_tests
            bodyKey: pipeline.bashScript
            with:
              script: bash -c "$TEST" 2>&1
              env: {TEST: "{{ test }}"}
              cwd: "{{ repo_local_path }}"
              parse: result
              sandbox: true          # it runs what the agent wrote
            timeout: 15m
            outputKey: tests

      - id: diff
        bodyKey: pipeline.bashScript
        with:
          script: git add --all && git diff --cached --no-ext-diff {{ base }}
          cwd: "{{ repo_local_path }}"
          sandbox: true              # so may git, by settings that the agent wrote
        outputKey: diff

      - id: review
        bodyKey: human.gate
        with: {prompt: "{{ ticket_title }}\n\n{{ summary }}\n\nThe tests pass.\n\n{{ diff }}"}
        outputKey: review

  - id: commit
    bodyKey: pipeline.bashScript
    with:
      script: |
        git diff --cached --quiet || git -c core.hooksPath=/dev/null -c user.name=Stepwell \
          -c user.email=stepwell@localhost commit --quiet --message "{{ ticket_title }} ({{ ticket_id }})"
        git branch --show-current
      cwd: "{{ repo_local_path }}"
      sandbox: true
    outputKey: branch
