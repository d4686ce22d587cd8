# Written by sap-assets on first use, and then yours to edit.
telemetry: {enabled: false}
nux: {enabled: false}
# The UI shows every event. This keeps them out of the terminal.
python_logs: {python_log_level: INFO}
concurrency:
  # One read at a time for each SAP system.
  pools: {default_limit: 1, granularity: op}
run_monitoring: {enabled: true, max_runtime_seconds: 86400, free_slots_after_run_end_seconds: 60}
retention:
  sensor: {purge_after_days: {skipped: 7, success: 30, failure: 30}}
