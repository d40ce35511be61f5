# Alerts on the metrics of `commbpf serve`, which docs/metrics.md describes.
groups:
  - name: commbpf
    rules:
      # One alert for each suspect. A node that sees only victims gives one with no rank.
      # Raise `for` above the longest time that your jobs' ranks wait for a checkpoint.
      - alert: CommbpfHang
        expr: |
          commbpf_suspect{kind=~"hang|deadlock|exited|mismatch"}
            or ignoring (pid, rank, job_pod)
          commbpf_findings{kind=~"hang|deadlock|exited|mismatch"}
            or ignoring (pid, rank, job_pod, kind)
          sum without (pid, rank, job_pod, lib) (commbpf_failed_communicators)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: >-
            A job is stuck on {{ $labels.instance }}
            {{- with $labels.rank }}; look at rank {{ . }}{{ end }}
            {{- with $labels.pid }} (pid {{ . }}){{ end }}
          description: >-
            Run `commbpf status --all -o FILE` on each of the job's nodes,
            then `commbpf diagnose` on the files.

      # Under a budget, not every period sees enough collectives to renew the finding.
      - alert: CommbpfStraggler
        expr: max_over_time(commbpf_suspect{kind="straggler"}[2m])
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Process {{ $labels.pid }}
            {{- with $labels.rank }} (rank {{ . }}){{ end }}
            on {{ $labels.instance }} keeps its job waiting
          description: >-
            `commbpf top --all` on that node says by how much,
            and whether its host or its GPU is late.
