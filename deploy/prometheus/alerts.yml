# docs/monitoring.md says what to do about each. One cluster is one job, whose name starts with raftcast.
groups:
  - name: raftcast
    rules:
      - alert: RaftcastNoLeader
        # A node that does not answer counts as not ready.
        expr: >-
          max by (job) (raftcast_ready or 0 * up{job=~"raftcast.*"}) == 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: No node of {{ $labels.job }} is in touch with a leader, so nothing commits.

      - alert: RaftcastNodeDown
        expr: up{job=~"raftcast.*", tier!="relay"} == 0 or raftcast_ready{tier!="relay"} == 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not answer, or is out of touch with a quorum."

      - alert: RaftcastRelayDown
        # By the word of the nodes that are ready, so it needs no scrape of the relay, and a lost
        # quorum does not raise it.
        expr: >-
          min by (job) (
            raftcast_members{member="relay"} - raftcast_members_ready{member="relay"}
              and on (job, instance) raftcast_ready == 1
          ) > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "Relays of {{ $labels.job }} that are down or cut off: {{ $value }}."

      - alert: RaftcastLearnerStuck
        expr: >-
          min by (job) (
            raftcast_members{member="learner"} and on (job, instance) raftcast_ready == 1
          ) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A node that was added to {{ $labels.job }} has not caught up, and has no vote.

      - alert: RaftcastNodeBehind
        # By age and not by count, so that it holds at any write rate. Nodes are scraped at
        # different moments, so the offset must be longer than the scrape interval.
        expr: >-
          raftcast_raft_applied_index
            < on (job) group_left max by (job) (raftcast_raft_commit_index offset 90s)
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is more than 90 s behind the cluster."

      - alert: RaftcastDamageFound
        # Damage that is found at start-up has been counted before the first scrape.
        expr: >-
          increase(raftcast_damage_found_total[1h]) > 0
            or (raftcast_damage_found_total > 0 and time() - process_start_time_seconds < 3600)
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} found damage in its files. Its disk may be failing."

      - alert: RaftcastRepairStuck
        expr: raftcast_refilling == 1
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has not been able to refill its damaged state."

      - alert: RaftcastStatesDiffer
        expr: raftcast_state_mismatches > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The state of {{ $labels.instance }} differs from another's, with no majority.

      - alert: RaftcastClientsRefused
        expr: increase(raftcast_refusals_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refused clients at a limit: see raftcast_identity_refusals_total."

      - alert: RaftcastSlowDisk
        expr: histogram_quantile(0.99, rate(raftcast_sync_seconds_bucket[5m])) > 0.1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: More than 1% of the syncs on {{ $labels.instance }} take over 100 ms.

      - alert: RaftcastSlowConsumers
        expr: increase(raftcast_watch_dropped_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} dropped watchers that had fallen behind."

      - alert: RaftcastMessagesLost
        # Every node counts the whole cluster's.
        expr: max by (job) (increase(raftcast_broker_dropped_total{reason="retention"}[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: Retention in {{ $labels.job }} pruned messages that a recipient had not read.

      - alert: RaftcastCertificateExpiring
        expr: raftcast_certificate_expiry_seconds - time() < 21 * 86400
        labels: { severity: warning }
        annotations:
          summary: The certificate of {{ $labels.instance }} expires within three weeks.
