# Switches to a new release, polls until it is healthy, and rolls back if it never is.
# The service is a folder in the run's directory: put your own commands in the scripts.
#
#   stepwell run examples/deploy.yaml
#   stepwell run examples/deploy.yaml -i broken=true
id: deploy
name: Deploy, or roll back
files: [site]
inputs:
  - {key: version, type: text, default: v2}
  - {key: broken, type: boolean, default: false, help: Ship a release that never becomes healthy}
steps:
  - id: current
    bodyKey: pipeline.bashScript
    with:
      script: |
        mkdir -p releases/v1
        [ -L live ] || ln -s releases/v1 live
        readlink live
    outputKey: previous

  - id: build
    bodyKey: pipeline.bashScript
    with:
      script: mkdir -p releases/{{ version }} && cp site/* releases/{{ version }}

  - id: switch
    bodyKey: pipeline.bashScript
    with:
      script: |
        ln -sfn releases/{{ version }} live
        if [ {{ broken }} = true ]; then rm -f live/index.html; fi

  - id: health
    bodyKey: pipeline.bashScript
    with:
      # Stands for `curl -fs https://example.com/healthz`. This service answers from the third try.
      script: |
        if [ {{ round }} -ge 3 ] && [ -f live/index.html ]; then echo healthy; else echo starting; fi
    outputKey: health
    repeat: {until: "{{ health == 'healthy' }}", every: 300ms, max: 5}   # passing `max` fails the run

  - id: done
    bodyKey: pipeline.set
    with: {value: "{{ version }} is live"}
    outputKey: result

finally:                           # runs after a failure, a timeout and a cancel alike
  - id: rollback
    when: "{{ run.status != 'completed' and previous is defined }}"
    bodyKey: pipeline.bashScript
    with:
      script: ln -sfn {{ previous }} live && readlink live
    outputKey: rolledBackTo
