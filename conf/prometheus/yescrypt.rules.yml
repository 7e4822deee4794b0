# Alerts on what `yescryptctl metrics` prints. List this file under rule_files in prometheus.yml.
groups:
  - name: yescrypt
    rules:
      - alert: YescryptFault
        expr: yescrypt_check_level == 2
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.check }} check of yescryptctl status finds a fault."
      - alert: YescryptGuessable
        expr: yescrypt_check_level{check="exposure"} > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Passwords can be guessed; see yescryptctl audit --check."
      - alert: YescryptRomRepaired
        expr: increase(yescrypt_rom_repairs_total[1d]) > 0
        labels: {severity: warning}
        annotations:
          summary: "ROM {{ $labels.rom }} was damaged; test this machine's memory."
      - alert: YescryptRomUnwatched
        expr: yescrypt_check_level{check="watch"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Nothing looks for damage; start yescrypt-watch.service."
      - alert: YescryptOverloaded
        expr: increase(yescrypt_service_overloaded_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "yescryptd refuses requests for load."
      - alert: YescryptSlow
        expr: histogram_quantile(0.99, rate(yescrypt_service_latency_seconds_bucket[15m])) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One check in a hundred takes over a second."
      - alert: YescryptMetricsStale
        expr: time() - yescrypt_metrics_timestamp_seconds > 1200
        labels: {severity: warning}
        annotations:
          summary: "The metrics are old; see yescrypt-metrics.service."
