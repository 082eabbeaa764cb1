# Alert rules for Prometheus, on the series of `stallwatch serve`. Name this file under rule_files.
groups:
  - name: stallwatch
    rules:
      - alert: JobHangs
        expr: stallwatch_cause{cause="hang"} == 1
        for: 5m
        annotations:
          summary: "{{ $labels.run }} makes no progress; see `stallwatch stacks`"
      - alert: LossIsNotFinite
        # This matches NaN and infinity: NaN never equals itself, and infinity minus itself is NaN.
        expr: (stallwatch_loss - stallwatch_loss) != 0
        for: 1m
        annotations:
          summary: "The loss of {{ $labels.run }} is not finite"
      - alert: GpuIdles
        expr: stallwatch_gpu_utilization_ratio < 0.05
        for: 15m
        annotations:
          summary: "{{ $labels.run }} has left a GPU idle for 15 minutes"
      - alert: TrainingWaitsForInput
        expr: stallwatch_phase_ratio{phase="input"} > 0.3
        for: 15m
        annotations:
          summary: "{{ $labels.run }} waits for data {{ $value | humanizePercentage }} of the time"
      - alert: ThroughputHasHalved
        expr: 2 * avg_over_time(stallwatch_throughput_per_second[15m]) < avg_over_time(stallwatch_throughput_per_second[2h])
        for: 15m
        annotations:
          summary: "{{ $labels.run }} runs at under half its usual pace"
      - alert: MemoryRunsOut
        expr: stallwatch_memory_full_in_seconds < 3600
        for: 5m
        annotations:
          summary: "{{ $labels.run }} will run out of memory in {{ $value | humanizeDuration }}"
      - alert: PodIsStillPaidFor
        expr: stallwatch_machine_info{kind="runpod", state=~"kept|stopped"} == 1
        for: 12h
        annotations:
          summary: "The pod of {{ $labels.run }} is {{ $labels.state }}, and goes on costing"
