# Figures are summed over the nodes of a job. TallygateDown and TallygateNodeDown expect the
# scrape job to be named tallygate. docs/monitoring.md says what to do about each alert.
groups:
  - name: tallygate
    rules:
      - alert: TallygateDown
        expr: absent(up{job="tallygate"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No Tallygate node can be scraped.

      - alert: TallygateNodeDown
        expr: up{job="tallygate"} == 0 and on (job) up == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The node {{ $labels.instance }} cannot be scraped.

      - alert: TallygateRequestsFailing
        expr: |
          (sum by (job) (increase(tallygate_requests_total{status="error"}[5m])) >= 5)
            / sum by (job) (increase(tallygate_requests_total{status!="refused"}[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests end in an error."

      - alert: TallygateRequestsRefused
        expr: |
          (sum by (job) (increase(tallygate_requests_total{status="refused"}[5m])) >= 20)
            / sum by (job) (increase(tallygate_requests_total[5m])) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests are refused."

      # `own` is users' own accounts, which the operator cannot mend.
      - alert: TallygateProviderFailing
        expr: |
          (sum by (job, provider) (increase(tallygate_attempts_total{
            provider!="own", outcome!~"ok|cancelled|interrupted|bad_request|overflow|stale_connection"}[5m])) >= 5)
            / sum by (job, provider) (increase(tallygate_attempts_total[5m])) > 0.25
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.provider }} fail."

      # A series begins at its first event, which `increase` cannot see: hence `unless … offset`.
      - alert: TallygateProviderAccountRefused
        expr: |
          sum by (job, provider, outcome) (
            increase(tallygate_attempts_total{provider!="own", outcome=~"bad_key|no_credit"}[15m]) > 0
            or (tallygate_attempts_total{provider!="own", outcome=~"bad_key|no_credit"}
              unless last_over_time(tallygate_attempts_total[1h] offset 15m))
          )
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.provider }} refuses a key of yours: {{ $labels.outcome }}."

      - alert: TallygateLedgerDelayed
        expr: |
          sum by (job) (
            increase(tallygate_warnings_total{code="ledger_delayed"}[15m]) > 0
            or (tallygate_warnings_total{code="ledger_delayed"}
              unless last_over_time(tallygate_warnings_total[1h] offset 15m))
          )
        labels: { severity: critical }
        annotations:
          summary: Answers were delivered before the database took their ledger rows.

      - alert: TallygateSpendSpike
        expr: |
          (sum by (job) (increase(tallygate_provider_cost_usd_total[1h])) > 10)
            unless sum by (job) (increase(tallygate_provider_cost_usd_total[1h]))
              <= 4 * sum by (job) (increase(tallygate_provider_cost_usd_total[1d] offset 1h)) / 24
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Providers charged ${{ $value | printf "%.2f" }} in an hour, far above the usual.

      - alert: TallygateModelSlow
        expr: |
          histogram_quantile(0.95,
            sum by (job, model, le) (rate(tallygate_first_output_seconds_bucket{model!="own"}[10m]))
          ) > 60
            and sum by (job, model) (increase(tallygate_first_output_seconds_count[10m])) >= 20
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.model }} takes {{ $value | humanizeDuration }} to first output, at p95."

      # By node, since healthy nodes would hide one that is short of CPU.
      - alert: TallygateOverheadHigh
        expr: |
          histogram_quantile(0.95,
            sum by (job, instance, le) (rate(tallygate_overhead_seconds_bucket[10m]))
          ) > 0.1
            and sum by (job, instance) (increase(tallygate_overhead_seconds_count[10m])) >= 20
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} adds {{ $value | humanizeDuration }} to a request, at p95."

      - alert: TallygatePlanOutOfQuota
        expr: |
          sum by (job, plan) (increase(tallygate_refusals_total{code="insufficient_quota"}[15m]))
            >= 100
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Users of the plan {{ $labels.plan }} keep meeting a limit that is used up.

      - alert: TallygateDatabaseDown
        expr: tallygate_database_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot read its database."

      # Every node reads these gauges from the one database: hence `max`.
      - alert: TallygateWebhookBehind
        expr: max by (job, webhook) (tallygate_webhook_messages{state!="failed"}) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Messages have been waiting for the webhook {{ $labels.webhook }} for half an hour.

      - alert: TallygateWebhookMessagesLost
        expr: |
          max by (job, webhook) (tallygate_webhook_messages{state="failed"}
            - min_over_time(tallygate_webhook_messages{state="failed"}[1h])) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} messages to the webhook {{ $labels.webhook }} were given up."

      - alert: TallygateStatementsOverdue
        expr: max by (job) (tallygate_statements_overdue) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} billing periods have ended, and their statements are not closed."
