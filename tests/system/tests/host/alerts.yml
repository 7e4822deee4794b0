# For `promtool test rules`: each alert is quiet first, and then fires.
rule_files: [yescrypt.rules.yml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - series: 'yescrypt_check_level{check="rom"}'
        values: 0 1 2
    alert_rule_test:
      - {eval_time: 5m, alertname: YescryptFault, exp_alerts: []}
      - eval_time: 10m
        alertname: YescryptFault
        exp_alerts:
          - exp_labels: {severity: critical, check: rom}
            exp_annotations:
              summary: "The rom check of yescryptctl status finds a fault."
  - interval: 5m
    input_series:
      - series: 'yescrypt_check_level{check="exposure"}'
        values: 1x20
    alert_rule_test:
      - {eval_time: 30m, alertname: YescryptGuessable, exp_alerts: []}
      - eval_time: 70m
        alertname: YescryptGuessable
        exp_alerts:
          - exp_labels: {severity: warning, check: exposure}
            exp_annotations:
              summary: "Passwords can be guessed; see yescryptctl audit --check."
  - interval: 5m
    input_series:
      - series: 'yescrypt_rom_repairs_total{rom="main"}'
        values: 0 0 0 1 1
    alert_rule_test:
      - {eval_time: 10m, alertname: YescryptRomRepaired, exp_alerts: []}
      - eval_time: 20m
        alertname: YescryptRomRepaired
        exp_alerts:
          - exp_labels: {severity: warning, rom: main}
            exp_annotations:
              summary: "ROM main was damaged; test this machine's memory."
  - interval: 5m
    input_series:
      - series: 'yescrypt_check_level{check="watch"}'
        values: 1x20
    alert_rule_test:
      - {eval_time: 30m, alertname: YescryptRomUnwatched, exp_alerts: []}
      - eval_time: 70m
        alertname: YescryptRomUnwatched
        exp_alerts:
          - exp_labels: {severity: warning, check: watch}
            exp_annotations:
              summary: "Nothing looks for damage; start yescrypt-watch.service."
  - interval: 5m
    input_series:
      - series: 'yescrypt_service_overloaded_total'
        values: 7 7 7 179
    alert_rule_test:
      - {eval_time: 10m, alertname: YescryptOverloaded, exp_alerts: []}
      - eval_time: 15m
        alertname: YescryptOverloaded
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "yescryptd refuses requests for load."
  - interval: 5m
    input_series:
      - series: 'yescrypt_service_latency_seconds_bucket{le="1"}'
        values: 0+100x4 400x10
      - series: 'yescrypt_service_latency_seconds_bucket{le="5"}'
        values: 0+100x15
      - series: 'yescrypt_service_latency_seconds_bucket{le="+Inf"}'
        values: 0+100x15
    alert_rule_test:
      - {eval_time: 20m, alertname: YescryptSlow, exp_alerts: []}
      - eval_time: 60m
        alertname: YescryptSlow
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "One check in a hundred takes over a second."
  - interval: 5m
    input_series:
      - series: 'yescrypt_metrics_timestamp_seconds'
        values: 0x10
    alert_rule_test:
      - {eval_time: 15m, alertname: YescryptMetricsStale, exp_alerts: []}
      - eval_time: 25m
        alertname: YescryptMetricsStale
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The metrics are old; see yescrypt-metrics.service."
