# Archives a folder under a lock, and releases the lock whatever happens: success, failure, timeout or Ctrl-C.
#
#   stepwell run examples/backup.yaml
#   stepwell run examples/backup.yaml -i source=/srv/www -i lock=/var/lock/www-backup
#   stepwell runs download RUN
id: backup
name: Back up a folder
timeout: 1h
files: [site]                      # copied into the run's directory, where scripts start
inputs:
  - {key: source, type: text, default: site, help: "The folder to archive, by its absolute path"}
  - {key: lock, type: text, default: backup.lock, help: "The lock that other jobs respect, by its absolute path"}
steps:
  - id: lock
    bodyKey: pipeline.bashScript
    with:
      # Making a link is atomic, and this one names the run that holds the lock.
      script: |
        [ "$(readlink {{ lock }})" = {{ pipeline_run_id }} ] || ln -sn {{ pipeline_run_id }} {{ lock }}
    retryPolicy: {maxAttempts: 3, initialDelayMs: 500}

  - id: archive
    bodyKey: pipeline.bashScript
    with:
      script: tar -czf backup.tar.gz -C {{ source }} .
    artifacts: [backup.tar.gz]     # kept for download

  - id: verify
    bodyKey: pipeline.bashScript
    with:
      script: tar -tzf backup.tar.gz | awk '!/\/$/ { files++ } END { print files + 0 }'
      parse: json
    outputKey: filesSaved

finally:
  - id: unlock
    bodyKey: pipeline.bashScript
    with:
      # Only our own lock: if another run holds it, that is why this one failed.
      script: |
        if [ "$(readlink {{ lock }})" = {{ pipeline_run_id }} ]; then
          rm {{ lock }}
          echo "released the lock"
        fi
