# Turns TLS on, with an authority of the cluster's own. See docs/tls.md.

x-node: &node
  depends_on:
    certificates:
      condition: service_completed_successfully
  volumes: ["certs:/certs:ro"]

x-environment: &environment
  RAFTCAST_TLS_CA: /certs/ca.pem
  # For `docker compose exec node1 raftcast ...`.
  RAFTCAST_CA: /certs/ca.pem

services:
  certificates:
    build:
      context: .
      args:
        - BASE_IMAGE
    entrypoint: [raftcast-certificates, /certs, node1, node2, node3, relay1]
    network_mode: none
    read_only: true
    cap_drop: [ALL]
    volumes: ["certs:/certs"]

  node1:
    <<: *node
    environment:
      <<: *environment
      RAFTCAST_TLS_CERT: /certs/node1.pem
      RAFTCAST_TLS_KEY: /certs/node1.key

  node2:
    <<: *node
    environment:
      <<: *environment
      RAFTCAST_TLS_CERT: /certs/node2.pem
      RAFTCAST_TLS_KEY: /certs/node2.key

  node3:
    <<: *node
    environment:
      <<: *environment
      RAFTCAST_TLS_CERT: /certs/node3.pem
      RAFTCAST_TLS_KEY: /certs/node3.key

  relay1:
    <<: *node
    environment:
      <<: *environment
      RAFTCAST_TLS_CERT: /certs/relay1.pem
      RAFTCAST_TLS_KEY: /certs/relay1.key

  prometheus:
    <<: *node
    command: [--config.file=/etc/raftcast/prometheus-tls.yml, --storage.tsdb.path=/prometheus]

volumes:
  certs:
