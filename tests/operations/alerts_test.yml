# For `promtool test rules`. Each job is a cluster with one trouble, beside one with none.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m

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

  # As Prometheus scrapes by default: once a minute, and each node at another moment.
  - interval: 20s
    input_series:
      - series: 'raftcast_raft_commit_index{job="raftcast", instance="a"}'
        values: '0 _ _ 120 _ _ 240 _ _ 360 _ _ 480 _ _ 600 _ _ 720 _ _ 840 _ _ 960 _ _ 1080 _ _ 1200 _ _ 1320 _ _ 1440 _ _ 1560 _ _ 1680 _ _'
      - series: 'raftcast_raft_applied_index{job="raftcast", instance="a"}'
        values: '0 _ _ 120 _ _ 240 _ _ 360 _ _ 480 _ _ 600 _ _ 720 _ _ 840 _ _ 960 _ _ 1080 _ _ 1200 _ _ 1320 _ _ 1440 _ _ 1560 _ _ 1680 _ _'
      - series: 'raftcast_raft_commit_index{job="raftcast", instance="b"}'
        values: '_ 40 _ _ 160 _ _ 280 _ _ 400 _ _ 520 _ _ 640 _ _ 760 _ _ 880 _ _ 1000 _ _ 1120 _ _ 1240 _ _ 1360 _ _ 1480 _ _ 1600 _ _ 1720 _ _'
      - series: 'raftcast_raft_applied_index{job="raftcast", instance="b"}'
        values: '_ 40 _ _ 160 _ _ 280 _ _ 400 _ _ 520 _ _ 640 _ _ 760 _ _ 880 _ _ 1000 _ _ 1120 _ _ 1240 _ _ 1360 _ _ 1480 _ _ 1600 _ _ 1720 _ _'
      - series: 'raftcast_raft_commit_index{job="raftcast", instance="c"}'
        values: '_ _ 80 _ _ 200 _ _ 320 _ _ 440 _ _ 560 _ _ 680 _ _ 800 _ _ 920 _ _ 1040 _ _ 1160 _ _ 1280 _ _ 1400 _ _ 1520 _ _ 1640 _ _ 1760 _ _'
      - series: 'raftcast_raft_applied_index{job="raftcast", instance="c"}'
        values: '_ _ 80 _ _ 200 _ _ 320 _ _ 440 _ _ 560 _ _ 680 _ _ 800 _ _ 920 _ _ 1040 _ _ 1160 _ _ 1280 _ _ 1400 _ _ 1520 _ _ 1640 _ _ 1760 _ _'
      - series: 'raftcast_raft_commit_index{job="behind", instance="a"}'
        values: '0 _ _ 120 _ _ 240 _ _ 360 _ _ 480 _ _ 600 _ _ 720 _ _ 840 _ _ 960 _ _ 1080 _ _ 1200 _ _ 1320 _ _ 1440 _ _ 1560 _ _ 1680 _ _'
      - series: 'raftcast_raft_applied_index{job="behind", instance="a"}'
        values: '0 _ _ 120 _ _ 240 _ _ 360 _ _ 480 _ _ 600 _ _ 720 _ _ 840 _ _ 960 _ _ 1080 _ _ 1200 _ _ 1320 _ _ 1440 _ _ 1560 _ _ 1680 _ _'
      - series: 'raftcast_raft_applied_index{job="behind", instance="b"}'
        values: '_ 10 _ _ 40 _ _ 70 _ _ 100 _ _ 130 _ _ 160 _ _ 190 _ _ 220 _ _ 250 _ _ 280 _ _ 310 _ _ 340 _ _ 370 _ _ 400 _ _ 430 _ _'
      - { series: 'raftcast_damage_found_total{job="raftcast"}', values: 0x45 }
      - { series: 'process_start_time_seconds{job="raftcast"}', values: 0x45 }
      - { series: 'raftcast_refilling{job="raftcast"}', values: 0x10 1x3 0x30 }
      - { series: 'raftcast_state_mismatches{job="raftcast"}', values: 0x10 1 0x30 }
      - { series: 'raftcast_refusals_total{job="raftcast"}', values: 5x45 }

      - { series: 'raftcast_damage_found_total{job="rotting"}', values: 0x20 1x25 }
      - { series: 'raftcast_damage_found_total{job="started-damaged"}', values: 1x45 }
      - { series: 'process_start_time_seconds{job="started-damaged"}', values: 0x45 }
      - { series: 'raftcast_refilling{job="stuck"}', values: 1x45 }
      - { series: 'raftcast_state_mismatches{job="drifted"}', values: 2x45 }
      - { series: 'raftcast_refusals_total{job="full"}', values: 0x20 3x25 }

    promql_expr_test:
      - expr: count by (alertname, job) (max_over_time(ALERTS{alertstate="firing"}[14m]))
        eval_time: 14m
        exp_samples:
          - { labels: '{alertname="RaftcastNodeBehind", job="behind"}', value: 1 }
          - { labels: '{alertname="RaftcastDamageFound", job="rotting"}', value: 1 }
          - { labels: '{alertname="RaftcastDamageFound", job="started-damaged"}', value: 1 }
          - { labels: '{alertname="RaftcastRepairStuck", job="stuck"}', value: 1 }
          - { labels: '{alertname="RaftcastStatesDiffer", job="drifted"}', value: 1 }
          - { labels: '{alertname="RaftcastClientsRefused", job="full"}', value: 1 }

  # Relays and learners. Only the job that has lost its voters may page.
  - interval: 1m
    input_series:
      - { series: 'up{job="raftcast", instance="never added", tier="relay"}', values: 0x15 }
      - { series: 'raftcast_ready{job="raftcast", instance="a"}', values: 1x15 }
      - { series: 'raftcast_members{job="raftcast", instance="a", member="learner"}', values: 0 1x5 0x9 }
      - { series: 'raftcast_members{job="raftcast", instance="a", member="relay"}', values: 2x15 }
      - { series: 'raftcast_members_ready{job="raftcast", instance="a", member="relay"}', values: 2x5 1 2x9 }

      - { series: 'up{job="raftcast-dead-relays", instance="r1", tier="relay"}', values: 0x15 }
      - { series: 'raftcast_ready{job="raftcast-dead-relays", instance="r2", tier="relay"}', values: 0x15 }
      - { series: 'raftcast_ready{job="raftcast-dead-relays", instance="a"}', values: 1x15 }
      - { series: 'raftcast_members{job="raftcast-dead-relays", instance="a", member="relay"}', values: 2x15 }
      - { series: 'raftcast_members_ready{job="raftcast-dead-relays", instance="a", member="relay"}', values: 0x15 }

      - { series: 'raftcast_ready{job="raftcast-slow-relay", instance="a"}', values: 1x15 }
      - { series: 'raftcast_raft_commit_index{job="raftcast-slow-relay", instance="a"}', values: 0+120x15 }
      - { series: 'raftcast_raft_applied_index{job="raftcast-slow-relay", instance="r1", tier="relay"}', values: 0+30x15 }

      - { series: 'up{job="raftcast-no-voters", instance="a"}', values: 0x15 }
      - { series: 'raftcast_ready{job="raftcast-no-voters", instance="r1", tier="relay"}', values: 0x15 }
      - { series: 'raftcast_members{job="raftcast-no-voters", instance="r1", tier="relay", member="relay"}', values: 1x15 }
      - { series: 'raftcast_members_ready{job="raftcast-no-voters", instance="r1", tier="relay", member="relay"}', values: 0x15 }

      - { series: 'raftcast_ready{job="raftcast-learning", instance="a"}', values: 1x15 }
      - { series: 'raftcast_members{job="raftcast-learning", instance="a", member="learner"}', values: 1x15 }

    promql_expr_test:
      - expr: count by (alertname, job, severity) (max_over_time(ALERTS{alertstate="firing"}[14m]))
        eval_time: 14m
        exp_samples:
          - { labels: '{alertname="RaftcastRelayDown", job="raftcast-dead-relays", severity="warning"}', value: 1 }
          - { labels: '{alertname="RaftcastNodeBehind", job="raftcast-slow-relay", severity="warning"}', value: 1 }
          - { labels: '{alertname="RaftcastNoLeader", job="raftcast-no-voters", severity="critical"}', value: 1 }
          - { labels: '{alertname="RaftcastNodeDown", job="raftcast-no-voters", severity="warning"}', value: 1 }
          - { labels: '{alertname="RaftcastLearnerStuck", job="raftcast-learning", severity="warning"}', value: 1 }
