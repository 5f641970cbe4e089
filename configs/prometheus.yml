# Scrapes a gateway on this machine. List every node of a cluster, not its load balancer.
global:
  scrape_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: twoway
    authorization: {credentials_file: twoway.key} # a viewer key
    static_configs:
      - targets: ["127.0.0.1:8080"]
