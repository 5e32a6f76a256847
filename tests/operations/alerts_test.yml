# For `promtool test rules`. Each job is a cluster with one trouble, beside one with none.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 15s

tests:
  - interval: 15s
    input_series:
      - { series: 'up{job="raftcast", instance="a"}', values: 1x60 }
      - { series: 'raftcast_ready{job="raftcast", instance="a"}', values: 1x20 0 1x40 }
      - { series: 'raftcast_raft_commit_index{job="raftcast", instance="a"}', values: 0+9000x60 }
      - { series: 'raftcast_raft_applied_index{job="raftcast", instance="a"}', values: -500+9000x60 }
      - { series: 'raftcast_sync_seconds_bucket{job="raftcast", le="0.1"}', values: 0+999x60 }
      - { series: 'raftcast_sync_seconds_bucket{job="raftcast", le="1"}', values: 0+1000x60 }
      - { series: 'raftcast_sync_seconds_bucket{job="raftcast", le="+Inf"}', values: 0+1000x60 }
      - { series: 'raftcast_watch_dropped_total{job="raftcast"}', values: 7x20 0x40 }
      - { series: 'raftcast_broker_dropped_total{job="raftcast", reason="hop"}', values: 0+1x60 }
      - { series: 'raftcast_certificate_expiry_seconds{job="raftcast"}', values: 9000000x60 }
      - { series: 'up{job="another program"}', values: 0x60 }

      - { series: 'up{job="raftcast-dead", instance="a"}', values: 0x60 }

      - { series: 'up{job="raftcast-split", instance="a"}', values: 1x60 }
      - { series: 'raftcast_ready{job="raftcast-split", instance="a"}', values: 0x60 }

      - { series: 'up{job="raftcast-degraded", instance="a"}', values: 0x60 }
      - { series: 'raftcast_ready{job="raftcast-degraded", instance="b"}', values: 1x60 }

      - { series: 'raftcast_raft_commit_index{job="behind", instance="a"}', values: 0+30x60 }
      - { series: 'raftcast_raft_applied_index{job="behind", instance="a"}', values: 0+30x60 }
      - { series: 'raftcast_raft_applied_index{job="behind", instance="b"}', values: 0+20x60 }

      - { series: 'raftcast_sync_seconds_bucket{job="disk", le="0.1"}', values: 0+90x60 }
      - { series: 'raftcast_sync_seconds_bucket{job="disk", le="1"}', values: 0+100x60 }
      - { series: 'raftcast_sync_seconds_bucket{job="disk", le="+Inf"}', values: 0+100x60 }

      - { series: 'raftcast_watch_dropped_total{job="slow"}', values: 0x30 1x30 }
      - { series: 'raftcast_broker_dropped_total{job="lossy", reason="retention"}', values: 0x30 1x30 }
      - { series: 'raftcast_certificate_expiry_seconds{job="expiring"}', values: 900000x60 }

    promql_expr_test:
      - expr: count by (alertname, job) (max_over_time(ALERTS{alertstate="firing"}[15m]))
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="RaftcastNoLeader", job="raftcast-dead"}', value: 1 }
          - { labels: '{alertname="RaftcastNoLeader", job="raftcast-split"}', value: 1 }
          - { labels: '{alertname="RaftcastNodeDown", job="raftcast-dead"}', value: 1 }
          - { labels: '{alertname="RaftcastNodeDown", job="raftcast-split"}', value: 1 }
          - { labels: '{alertname="RaftcastNodeDown", job="raftcast-degraded"}', value: 1 }
          - { labels: '{alertname="RaftcastNodeBehind", job="behind"}', value: 1 }
          - { labels: '{alertname="RaftcastSlowDisk", job="disk"}', value: 1 }
          - { labels: '{alertname="RaftcastSlowConsumers", job="slow"}', value: 1 }
          - { labels: '{alertname="RaftcastMessagesLost", job="lossy"}', value: 1 }
          - { labels: '{alertname="RaftcastCertificateExpiring", job="expiring"}', value: 1 }
