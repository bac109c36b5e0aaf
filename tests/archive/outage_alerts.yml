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
  - interval: 1m
    input_series:
      - { series: 'pubtx_stored_accounts{instance="a",provider="blog"}', values: 1000x60 }
      - { series: 'pubtx_stored_accounts{instance="b",provider="blog"}', values: 1000x60 }
      - { series: 'pubtx_accounts_needing_credential{instance="a",provider="blog"}', values: 50x30 400x30 }
      - { series: 'pubtx_accounts_needing_credential{instance="b",provider="blog"}', values: 50x30 400x30 }
      - { series: 'pubtx_reload_refused{instance="a"}', values: 1x30 0x30 }
      - { series: 'pubtx_reload_refused{instance="b"}', values: 0x60 }
    alert_rule_test:
      - { eval_time: 30m, alertname: PubtxAccountsNeedCredentials, exp_alerts: [] }
      - eval_time: 60m
        alertname: PubtxAccountsNeedCredentials
        exp_alerts:
          - exp_labels: { severity: ticket, provider: blog }
            exp_annotations: { summary: 400 stored accounts of blog need a credential }
      - eval_time: 30m
        alertname: PubtxReloadRefused
        exp_alerts:
          - exp_labels: { severity: ticket, instance: a }
            exp_annotations: { summary: "a refused a reload, and runs its earlier config" }
      - { eval_time: 60m, alertname: PubtxReloadRefused, exp_alerts: [] }
  - interval: 1m
    input_series:
      - { series: 'pubtx_open_audit_findings{instance="a",provider="blog",verdict="CHANGED"}', values: 2x30 0x30 }
      - { series: 'pubtx_open_audit_findings{instance="b",provider="blog",verdict="CHANGED"}', values: 2x30 0x30 }
      - { series: 'pubtx_webhook_lag_seconds{instance="a",webhook="chat"}', values: 0+60x30 0x30 }
      - { series: 'pubtx_webhook_lag_seconds{instance="b",webhook="chat"}', values: 0+60x30 0x30 }
    alert_rule_test:
      - eval_time: 20m
        alertname: PubtxAuditFindings
        exp_alerts:
          - exp_labels: { severity: ticket, provider: blog, verdict: CHANGED }
            exp_annotations: { summary: An audit found 2 resources at blog CHANGED }
      - { eval_time: 40m, alertname: PubtxAuditFindings, exp_alerts: [] }
      - { eval_time: 9m, alertname: PubtxWebhookLagging, exp_alerts: [] }
      - eval_time: 20m
        alertname: PubtxWebhookLagging
        exp_alerts:
          - exp_labels: { severity: ticket, webhook: chat }
            exp_annotations: { summary: The webhook chat is over five minutes behind }
      - { eval_time: 40m, alertname: PubtxWebhookLagging, exp_alerts: [] }
