# promtool test rules deploy/prometheus/rules.test.yml
rule_files: [alerts.yml]

tests:
  - name: one node down is a warning, and all of them down is critical
    interval: 1m
    input_series:
      - { series: 'up{job="tallygate", instance="a"}', values: 0x30 }
      - { series: 'up{job="tallygate", instance="b"}', values: 1x15 0x15 }
    promql_expr_test:
      - expr: &firing count by (alertname, instance, provider, model) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: '{alertname="TallygateNodeDown", instance="a"}', value: 1 }]
      - expr: *firing
        eval_time: 25m
        exp_samples: [{ labels: '{alertname="TallygateDown"}', value: 1 }]

  - name: errors are summed over nodes, each of which has too few to count
    interval: 1m
    input_series:
      - &up { series: 'up{job="tallygate", instance="a"}', values: 1x1600 }
      - { series: 'tallygate_requests_total{instance="a", status="ok"}', values: 0+10x30 }
      - { series: 'tallygate_requests_total{instance="a", status="error"}', values: 0+0.8x30 }
      - { series: 'tallygate_requests_total{instance="b", status="error"}', values: 0+0.8x30 }
      - { series: 'tallygate_requests_total{instance="b", status="refused"}', values: 0+100x30 }
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="TallygateRequestsFailing"}', value: 1 }
          - { labels: '{alertname="TallygateRequestsRefused"}', value: 1 }

  - name: a restart, a few errors, clients' mistakes and users' own accounts alert nobody
    interval: 1m
    input_series:
      - *up
      - { series: 'tallygate_requests_total{instance="a", status="ok"}', values: 0+500x15 0+500x15 }
      - { series: 'tallygate_requests_total{instance="b", status="error"}', values: 0+2x30 }
      - { series: 'tallygate_attempts_total{provider="p", outcome="bad_request"}', values: 0+9x30 }
      - { series: 'tallygate_attempts_total{provider="own", outcome="bad_key"}', values: 0+9x30 }
    promql_expr_test:
      - { expr: *firing, eval_time: 25m, exp_samples: [] }

  - name: a failing provider is named even though fallbacks hide it from clients
    interval: 1m
    input_series:
      - *up
      - { series: 'tallygate_attempts_total{provider="p", outcome="timeout"}', values: 0+5x30 }
      - { series: 'tallygate_attempts_total{provider="p", outcome="ok"}', values: 0+5x30 }
      - { series: 'tallygate_attempts_total{provider="q", outcome="ok"}', values: 0+500x30 }
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: [{ labels: '{alertname="TallygateProviderFailing", provider="p"}', value: 1 }]

  - name: the first and every later refused key or delayed row alerts, and then clears
    interval: 1m
    input_series:
      - *up
      - { series: 'tallygate_attempts_total{provider="p", outcome="bad_key"}', values: _x10 1x30 2x9 }
      - { series: 'tallygate_warnings_total{code="ledger_delayed"}', values: _x10 1x30 2x9 }
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples: &both
          - { labels: '{alertname="TallygateProviderAccountRefused", provider="p"}', value: 1 }
          - { labels: '{alertname="TallygateLedgerDelayed"}', value: 1 }
      - { expr: *firing, eval_time: 35m, exp_samples: [] }
      - { expr: *firing, eval_time: 45m, exp_samples: *both }

  - name: steady spend is no spike however high, and ten times that is one
    interval: 1m
    input_series:
      - *up
      - { series: 'tallygate_provider_cost_usd_total{instance="a"}', values: 0+1x1500 1510+10x99 }
    promql_expr_test:
      - { expr: *firing, eval_time: 25h, exp_samples: [] }
      - expr: *firing
        eval_time: 26h
        exp_samples: [{ labels: '{alertname="TallygateSpendSpike"}', value: 1 }]

  - name: a slow model is named, and so is one slow node among fast ones
    interval: 1m
    input_series:
      - *up
      - { series: 'tallygate_first_output_seconds_bucket{model="m", le="60"}', values: 0+1x30 }
      - { series: 'tallygate_first_output_seconds_bucket{model="m", le="120"}', values: 0+9x30 }
      - { series: 'tallygate_first_output_seconds_bucket{model="m", le="+Inf"}', values: 0+9x30 }
      - { series: 'tallygate_first_output_seconds_count{model="m"}', values: 0+9x30 }
      - { series: 'tallygate_overhead_seconds_bucket{instance="a", le="0.1"}', values: 0+999x30 }
      - { series: 'tallygate_overhead_seconds_bucket{instance="a", le="+Inf"}', values: 0+999x30 }
      - { series: 'tallygate_overhead_seconds_count{instance="a"}', values: 0+999x30 }
      - { series: 'tallygate_overhead_seconds_bucket{instance="b", le="0.5"}', values: 0+9x30 }
      - { series: 'tallygate_overhead_seconds_bucket{instance="b", le="+Inf"}', values: 0+9x30 }
      - { series: 'tallygate_overhead_seconds_count{instance="b"}', values: 0+9x30 }
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - { labels: '{alertname="TallygateModelSlow", model="m"}', value: 1 }
          - { labels: '{alertname="TallygateOverheadHigh", instance="b"}', value: 1 }

  - name: a spent quota and a lost database alert, and rate limits do not
    interval: 1m
    input_series:
      - *up
      - { series: 'tallygate_refusals_total{plan="pro", code="insufficient_quota"}', values: 0+10x60 }
      - { series: 'tallygate_refusals_total{plan="free", code="rate_limit_exceeded"}', values: 0+99x60 }
      - { series: 'tallygate_database_up{instance="a"}', values: 1x60 }
      - { series: 'tallygate_database_up{instance="b"}', values: 1x30 0x30 }
    promql_expr_test:
      - expr: count by (alertname, instance, plan) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="TallygatePlanOutOfQuota", plan="pro"}', value: 1 }
          - { labels: '{alertname="TallygateDatabaseDown", instance="b"}', value: 1 }

  - name: the work at a period's end alerts only if it stays, and an old failure does not
    interval: 1m
    input_series:
      - *up
      - { series: 'tallygate_statements_overdue{instance="a"}', values: 900x5 0x40 3x60 }
      - { series: 'tallygate_statements_overdue{instance="b"}', values: 900x5 0x40 3x60 }
      - { series: 'tallygate_webhook_messages{webhook="w", state="retrying"}', values: 9x5 0x40 1x60 }
      - { series: 'tallygate_webhook_messages{webhook="w", state="failed"}', values: 4x80 5x25 }
    promql_expr_test:
      - { expr: *firing, eval_time: 40m, exp_samples: [] }
      - expr: *firing
        eval_time: 90m
        exp_samples:
          - { labels: '{alertname="TallygateStatementsOverdue"}', value: 1 }
          - { labels: '{alertname="TallygateWebhookBehind"}', value: 1 }
          - { labels: '{alertname="TallygateWebhookMessagesLost"}', value: 1 }
