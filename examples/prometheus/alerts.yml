# A recording that is served after its job has ended keeps its last figures, so the rules about
# resources ask that the job still runs.
groups:
  - name: floodline
    rules:
      - alert: FloodlineMemoryNearLimit
        expr: >
          floodline_host_memory_headroom_bytes / floodline_host_memory_limit_bytes < 0.1
          and floodline_host_recording == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of the memory limit is free on {{ $labels.host }}"

      - alert: FloodlineMemoryRunningOut
        expr: floodline_host_memory_time_to_limit_seconds < 3600
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Memory on {{ $labels.host }} will reach its limit in {{ $value | humanizeDuration }}"

      - alert: FloodlineGpuMemoryRunningOut
        expr: floodline_gpu_memory_time_to_limit_seconds < 3600
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.host }} will be full in {{ $value | humanizeDuration }}"

      - alert: FloodlineJobStalled
        expr: floodline_host_stalled_seconds > 300 and floodline_host_recording == 1
        labels: {severity: critical}
        annotations:
          summary: "The job has made no progress on {{ $labels.host }} for {{ $value | humanizeDuration }}"

      - alert: FloodlineJobFailed
        expr: >
          floodline_job_info{status=~"oom_killed|signaled|incomplete"}
          or floodline_job_info and on (job, instance) floodline_job_exit_code != 0
        labels: {severity: critical}
        annotations:
          summary: "Run {{ $labels.run }} has failed ({{ $labels.status }})"

      - alert: FloodlineFinding
        expr: floodline_findings{confidence="high"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "floodline has found: {{ $labels.kind }}. See floodline analyze"

      - alert: FloodlineGpuIdle
        expr: >
          floodline_gpu_utilization_ratio < 0.1 and floodline_gpu_memory_job_bytes > 0
          and on (job, instance, host) floodline_host_recording == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The job holds GPU {{ $labels.gpu }} of {{ $labels.host }}, and hardly uses it"

      - alert: FloodlineGpuThrottled
        expr: floodline_gpu_throttled == 1 and on (job, instance, host) floodline_host_recording == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Heat or its power supply slows GPU {{ $labels.gpu }} of {{ $labels.host }}"

      - alert: FloodlineHostSilent
        expr: >
          time() - floodline_host_last_sample_timestamp_seconds > 300
          and floodline_host_recording == 1
        labels: {severity: warning}
        annotations:
          summary: "Nothing has been recorded on {{ $labels.host }} for {{ $value | humanizeDuration }}"

      - alert: FloodlineEventsLost
        expr: increase(floodline_lost_events_total[10m]) > 0
        labels: {severity: info}
        annotations:
          summary: "The recording is losing events"
