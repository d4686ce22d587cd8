# For `dagster dev` in this folder. It shares its history with `sap-assets sync` and `ui`.
telemetry: {enabled: false}
nux: {enabled: false}
# The UI shows every event. This keeps them out of the terminal.
python_logs: {python_log_level: INFO}
storage:
  sqlite: {base_dir: .sap_assets/dagster}
local_artifact_storage:
  module: dagster._core.storage.root
  class: LocalArtifactStorage
  config: {base_dir: .sap_assets/dagster}
compute_logs:
  module: dagster._core.storage.local_compute_log_manager
  class: LocalComputeLogManager
  config: {base_dir: .sap_assets/dagster/storage}
concurrency:
  # One read at a time for each SAP system.
  pools: {default_limit: 1, granularity: op}
run_monitoring: {enabled: true, max_runtime_seconds: 86400, free_slots_after_run_end_seconds: 60}
retention:
  sensor: {purge_after_days: {skipped: 7, success: 30, failure: 30}}
