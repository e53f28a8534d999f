global:
  scrape_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # Each node counts its own work, so scrape every one and never the load balancer.
  - job_name: tallygate
    authorization:
      credentials_file: /run/secrets/metrics_key
    static_configs:
      - targets: [gateway-1:4000, gateway-2:4000]
