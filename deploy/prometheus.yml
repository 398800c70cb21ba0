global:
  scrape_interval: 15s
  evaluation_interval: 15s

# The same relative path in the checkout and in the container.
rule_files: [../grafana/alerts.yml]

scrape_configs:
  - job_name: cart-replica
    static_configs:
      - targets: ["pod-1:8080", "pod-2:8080"]
