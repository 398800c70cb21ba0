apiVersion: 1
providers:
  - name: cart-replica
    type: file
    options:
      path: /etc/grafana/dashboards
