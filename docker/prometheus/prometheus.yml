global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: inspectline
    authorization:
      credentials_file: /run/secrets/viewer_token
    static_configs:
      - targets: ["inspectline:8000"] # with replicas, list each one, not the load balancer
