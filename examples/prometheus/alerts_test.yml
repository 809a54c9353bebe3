# promtool test rules alerts_test.yml
rule_files:
  - alerts.yml

tests:
  - name: memory near the limit, but not of a job that has ended
    interval: 1m
    input_series:
      - {series: 'floodline_host_memory_headroom_bytes{host="n1"}', values: 50x4 5x9}
      - {series: 'floodline_host_memory_limit_bytes{host="n1"}', values: 100x30}
      - {series: 'floodline_host_recording{host="n1"}', values: 1x30}
      - {series: 'floodline_host_memory_headroom_bytes{host="n2"}', values: 1x30}
      - {series: 'floodline_host_memory_limit_bytes{host="n2"}', values: 100x30}
      - {series: 'floodline_host_recording{host="n2"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 4m, alertname: FloodlineMemoryNearLimit, exp_alerts: []}
      - eval_time: 8m
        alertname: FloodlineMemoryNearLimit
        exp_alerts:
          - exp_labels: {severity: critical, host: n1}
            exp_annotations:
              summary: "Only 5% of the memory limit is free on n1"

  - name: memory runs out within the hour
    interval: 1m
    input_series:
      - {series: 'floodline_host_memory_time_to_limit_seconds{host="n1"}', values: 3900-60x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: FloodlineMemoryRunningOut, exp_alerts: []}
      - eval_time: 15m
        alertname: FloodlineMemoryRunningOut
        exp_alerts:
          - exp_labels: {severity: warning, host: n1}
            exp_annotations:
              summary: "Memory on n1 will reach its limit in 50m 0s"

  - name: a GPU fills within the hour
    interval: 1m
    input_series:
      - {series: 'floodline_gpu_memory_time_to_limit_seconds{host="n1",gpu="0"}', values: 3900-60x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: FloodlineGpuMemoryRunningOut, exp_alerts: []}
      - eval_time: 15m
        alertname: FloodlineGpuMemoryRunningOut
        exp_alerts:
          - exp_labels: {severity: warning, host: n1, gpu: "0"}
            exp_annotations:
              summary: "GPU 0 of n1 will be full in 50m 0s"

  - name: a stall
    interval: 1m
    input_series:
      - {series: 'floodline_host_stalled_seconds{host="n1"}', values: 0+60x20}
      - {series: 'floodline_host_recording{host="n1"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 4m, alertname: FloodlineJobStalled, exp_alerts: []}
      - eval_time: 10m
        alertname: FloodlineJobStalled
        exp_alerts:
          - exp_labels: {severity: critical, host: n1}
            exp_annotations:
              summary: "The job has made no progress on n1 for 10m 0s"

  - name: a failure, but not a success
    interval: 1m
    input_series:
      - {series: 'floodline_job_info{instance="a",run="a",status="exited"}', values: _x5 1x9}
      - {series: 'floodline_job_exit_code{instance="a"}', values: _x5 1x9}
      - {series: 'floodline_job_info{instance="b",run="b",status="exited"}', values: 1x20}
      - {series: 'floodline_job_exit_code{instance="b"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 2m, alertname: FloodlineJobFailed, exp_alerts: []}
      - eval_time: 8m
        alertname: FloodlineJobFailed
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, run: a, status: exited}
            exp_annotations:
              summary: "Run a has failed (exited)"

  - name: an OOM kill
    interval: 1m
    input_series:
      - {series: 'floodline_job_info{run="a",status="oom_killed"}', values: 1x9}
    alert_rule_test:
      - eval_time: 1m
        alertname: FloodlineJobFailed
        exp_alerts:
          - exp_labels: {severity: critical, run: a, status: oom_killed}
            exp_annotations:
              summary: "Run a has failed (oom_killed)"

  - name: a sure finding, but not a doubtful one
    interval: 1m
    input_series:
      - {series: 'floodline_findings{kind="leak",confidence="high"}', values: 1x20}
      - {series: 'floodline_findings{kind="spike",confidence="low"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 2m, alertname: FloodlineFinding, exp_alerts: []}
      - eval_time: 8m
        alertname: FloodlineFinding
        exp_alerts:
          - exp_labels: {severity: warning, kind: leak, confidence: high}
            exp_annotations:
              summary: "floodline has found: leak. See floodline analyze"

  - name: an idle GPU, but not one that the job leaves alone
    interval: 1m
    input_series:
      - {series: 'floodline_gpu_utilization_ratio{host="n1",gpu="0"}', values: 0x30}
      - {series: 'floodline_gpu_memory_job_bytes{host="n1",gpu="0"}', values: 1000x30}
      - {series: 'floodline_gpu_utilization_ratio{host="n1",gpu="1"}', values: 0x30}
      - {series: 'floodline_gpu_memory_job_bytes{host="n1",gpu="1"}', values: 0x30}
      - {series: 'floodline_host_recording{host="n1"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: FloodlineGpuIdle, exp_alerts: []}
      - eval_time: 20m
        alertname: FloodlineGpuIdle
        exp_alerts:
          - exp_labels: {severity: warning, host: n1, gpu: "0"}
            exp_annotations:
              summary: "The job holds GPU 0 of n1, and hardly uses it"

  - name: throttling
    interval: 1m
    input_series:
      - {series: 'floodline_gpu_throttled{host="n1",gpu="0"}', values: 0x4 1x20}
      - {series: 'floodline_host_recording{host="n1"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 6m, alertname: FloodlineGpuThrottled, exp_alerts: []}
      - eval_time: 12m
        alertname: FloodlineGpuThrottled
        exp_alerts:
          - exp_labels: {severity: warning, host: n1, gpu: "0"}
            exp_annotations:
              summary: "Heat or its power supply slows GPU 0 of n1"

  - name: a host falls silent
    interval: 1m
    input_series:
      - {series: 'floodline_host_last_sample_timestamp_seconds{host="n1"}', values: 0+60x5 300x20}
      - {series: 'floodline_host_recording{host="n1"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 7m, alertname: FloodlineHostSilent, exp_alerts: []}
      - eval_time: 15m
        alertname: FloodlineHostSilent
        exp_alerts:
          - exp_labels: {severity: warning, host: n1}
            exp_annotations:
              summary: "Nothing has been recorded on n1 for 10m 0s"

  - name: new losses, but not old ones
    interval: 1m
    input_series:
      - {series: 'floodline_lost_events_total', values: 7x14 9x5}
    alert_rule_test:
      - {eval_time: 12m, alertname: FloodlineEventsLost, exp_alerts: []}
      - eval_time: 17m
        alertname: FloodlineEventsLost
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: "The recording is losing events"
