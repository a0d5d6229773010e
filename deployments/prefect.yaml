# A nightly release on a work pool whose workers have fairrelease installed. See docs/operations.md.
#
#   prefect work-pool create fairrelease --type process
#   export FAIRRELEASE_CONFIG=/path/on/the/worker/adult.yaml
#   prefect --no-prompt deploy --all --prefect-file deployments/prefect.yaml
#   prefect worker start --pool fairrelease
pull: []
deployments:
  - name: nightly
    entrypoint: fairrelease.flows.release.release
    parameters:
      config: "{{ $FAIRRELEASE_CONFIG }}"
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW
    work_pool:
      name: fairrelease
      job_variables:
        env:
          DO_NOT_TRACK: "1"
          GX_ANALYTICS_ENABLED: "false"
          PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
          PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS: "false"
