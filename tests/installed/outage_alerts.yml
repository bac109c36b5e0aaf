rule_files: [../../deploy/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'pubtx_breaker_open{instance="a",provider="blog",account="alice"}', values: 1x20 }
      - { series: 'pubtx_backlog{instance="a",provider="blog",account="alice"}', values: 40x10 0x10 }
      - { series: 'pubtx_held{instance="a",provider="blog",state="DEFERRED"}', values: _x10 40x10 }
      - { series: 'pubtx_held{instance="b",provider="blog",state="DEFERRED"}', values: _x10 40x10 }
    alert_rule_test:
      - eval_time: 5m
        alertname: PubtxBreakerOpen
        exp_alerts:
          - exp_labels: { severity: page, provider: blog, account: alice }
            exp_annotations: { summary: "blog/alice is failing, and gets only trial requests" }
      - { eval_time: 20m, alertname: PubtxBreakerOpen, exp_alerts: [] }
      - eval_time: 20m
        alertname: PubtxHeld
        exp_alerts:
          - exp_labels: { severity: ticket, provider: blog }
            exp_annotations: { summary: 40 transactions for blog wait for an operator }
