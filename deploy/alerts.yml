# Each alert has a section of its name in docs/runbook.md. Every replica reports the ledger's gauges,
# so those are taken by max and never summed across replicas.
groups:
  - name: pubtx
    rules:
      - alert: PubtxHeld
        expr: sum by (provider) (max by (provider, account, state, reason) (pubtx_held)) > 0
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $value }} transactions for {{ $labels.provider }} wait for an operator"

      - alert: PubtxLateAcceptance
        expr: sum by (provider) (increase(pubtx_late_acceptances_total{agrees="false"}[1h])) > 0
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.provider }} accepted a create after its transaction had ended"

      - alert: PubtxAuditFindings
        expr: max by (provider, verdict) (pubtx_open_audit_findings) > 0
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: "An audit found {{ $value }} resources at {{ $labels.provider }} {{ $labels.verdict }}"

      - alert: PubtxWebhookLagging
        expr: max by (webhook) (pubtx_webhook_lag_seconds) > 300
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: "The webhook {{ $labels.webhook }} is over five minutes behind"

      - alert: PubtxSecretUnusable
        expr: max by (provider, account) (pubtx_secret_problem) == 1
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: "The secret file of {{ $labels.provider }}/{{ $labels.account }} is unusable"

      # Users revoke grants every day, so only a large share is an operator's matter.
      - alert: PubtxAccountsNeedCredentials
        expr: max by (provider) (pubtx_accounts_needing_credential > 10 and pubtx_accounts_needing_credential > pubtx_stored_accounts / 10)
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $value }} stored accounts of {{ $labels.provider }} need a credential"

      - alert: PubtxReloadRefused
        expr: pubtx_reload_refused == 1
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.instance }} refused a reload, and runs its earlier config"

      - alert: PubtxBacklogGrowing
        expr: max by (provider, account) (pubtx_backlog > 100 and deriv(pubtx_backlog[10m]) > 0)
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: "Intents for {{ $labels.provider }}/{{ $labels.account }} arrive faster than they end"

      - alert: PubtxBreakerOpen
        expr: max by (provider, account) (pubtx_breaker_open == 1 and pubtx_backlog > 0)
        for: 2m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.provider }}/{{ $labels.account }} is failing, and gets only trial requests"

      - alert: PubtxPausedLong
        expr: max by (provider, account) (pubtx_paused) == 1
        for: 4h
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.provider }}/{{ $labels.account }} has been paused for four hours"

      - alert: PubtxNotServing
        expr: pubtx_serving == 0 or absent(pubtx_serving)
        for: 1m
        labels: { severity: page }
        annotations:
          summary: A replica cannot write to the ledger, or none is reporting

      - alert: PubtxSlowCommits
        expr: histogram_quantile(0.99, sum by (le) (rate(pubtx_commit_latency_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: One commit in a hundred takes over half a second

      - alert: PubtxContractExpiring
        expr: min by (provider) (pubtx_contract_expiry_days) < 30
        for: 1h
        labels: { severity: ticket }
        annotations:
          summary: "The contract of {{ $labels.provider }} has {{ $value | humanize }} days left"

      - alert: PubtxRestoreMode
        expr: max(pubtx_restore_mode) == 1
        labels: { severity: page }
        annotations:
          summary: The ledger has lost commits, and what was unfinished waits until restore mode is ended
