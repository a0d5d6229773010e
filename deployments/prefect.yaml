# For teams that keep deployments in a file; `fairrelease deploy` does the same from the config.
#
#   export FAIRRELEASE_NAME=adult FAIRRELEASE_CONFIG=/path/on/the/worker/adult.yaml
#   prefect work-pool create fairrelease --type process
#   prefect work-queue create release-$FAIRRELEASE_NAME --pool fairrelease --limit 1
#   prefect --no-prompt deploy --all --prefect-file deployments/prefect.yaml
#   fairrelease automate $FAIRRELEASE_CONFIG
#   prefect worker start --pool fairrelease
pull: []  # the workers have fairrelease installed
definitions:
  job_variables: &job_variables
    env:
      PREFECT_FLOWS_HEARTBEAT_FREQUENCY: "30"  # two silent minutes end a run
      PREFECT_CLIENT_MAX_RETRIES: "9"  # outlasts a restart of the server
      DO_NOT_TRACK: "1"
      GX_ANALYTICS_ENABLED: "false"
      PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
      PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS: "false"

deployments:
  - name: "{{ $FAIRRELEASE_NAME }}"
    entrypoint: fairrelease.flows.release.release
    parameters:
      config: "{{ $FAIRRELEASE_CONFIG }}"
      # trainer: "train/{{ $FAIRRELEASE_NAME }}"
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC
    concurrency_limit: null  # with one, restarting the server would end a running release
    work_pool:
      name: fairrelease
      work_queue_name: "release-{{ $FAIRRELEASE_NAME }}"
      job_variables: *job_variables

  # To train on GPUs, name their pool here and set `trainer` above.
  - name: "{{ $FAIRRELEASE_NAME }}"
    entrypoint: fairrelease.flows.train.training
    work_pool:
      name: fairrelease
      job_variables: *job_variables
