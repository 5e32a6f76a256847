global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: raftcast
    scheme: https
    tls_config: { ca_file: /certs/ca.pem }
    static_configs:
      - targets: ["node1:7411", "node2:7412", "node3:7413"]
      # With this label, it raises no alert unless it is a member.
      - targets: ["relay1:7414"]
        labels: { tier: relay }
