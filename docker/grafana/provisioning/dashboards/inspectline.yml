apiVersion: 1
providers:
  - name: inspectline
    type: file
    options: { path: /etc/grafana/dashboards }
