# Three nodes with authentication, on the ports of `raftcast dev`. See docs/docker.md.

x-node: &node
  build:
    context: .
    args:
      - BASE_IMAGE
  init: true
  user: "10001:10001"
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  # Nodes look up only each other. An outside server must not answer for one that is stopped.
  dns: 127.0.0.1
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - >-
        import http.client as h, os, ssl, sys;
        at = "127.0.0.1", os.environ["RAFTCAST_HTTP"].split(":")[1];
        ca = os.environ.get("RAFTCAST_TLS_CA");
        node = h.HTTPSConnection(*at, context=ssl.create_default_context(cafile=ca)) if ca
        else h.HTTPConnection(*at);
        node.request("GET", "/readyz");
        answer = node.getresponse();
        print(answer.read().decode());
        sys.exit(answer.status != 200)
    interval: 3s
    timeout: 3s
    retries: 3
    start_period: 60s
  logging:
    driver: json-file
    options:
      max-size: 10m
      max-file: "3"

x-environment: &environment
  RAFTCAST_PEERS: node1=node1:7421,node2=node2:7421,node3=node3:7421
  RAFTCAST_RAFT: 0.0.0.0:7421
  RAFTCAST_CREATE_SECRETS: "true"
  RAFTCAST_ROOT_TOKEN_FILE: /secrets/root-token
  RAFTCAST_CLUSTER_SECRET_FILE: /secrets/cluster-secret
  RAFTCAST_OLD_CLUSTER_SECRET_FILE: /secrets/old-cluster-secret # There only during a rotation.
  # For `docker compose exec node1 raftcast ...`.
  RAFTCAST_ENDPOINTS: node1:7401,node2:7402,node3:7403
  RAFTCAST_TOKEN_FILE: /secrets/root-token

services:
  node1:
    <<: *node
    environment:
      <<: *environment
      RAFTCAST_ID: node1
      RAFTCAST_GRPC: 0.0.0.0:7401
      RAFTCAST_HTTP: 0.0.0.0:7411
      RAFTCAST_ADVERTISE_GRPC: 127.0.0.1:7401
    ports: ["127.0.0.1:7401:7401", "127.0.0.1:7411:7411"]
    volumes: ["node1:/data", "secrets:/secrets"]

  node2:
    <<: *node
    environment:
      <<: *environment
      RAFTCAST_ID: node2
      RAFTCAST_GRPC: 0.0.0.0:7402
      RAFTCAST_HTTP: 0.0.0.0:7412
      RAFTCAST_ADVERTISE_GRPC: 127.0.0.1:7402
    ports: ["127.0.0.1:7402:7402", "127.0.0.1:7412:7412"]
    volumes: ["node2:/data", "secrets:/secrets"]

  node3:
    <<: *node
    environment:
      <<: *environment
      RAFTCAST_ID: node3
      RAFTCAST_GRPC: 0.0.0.0:7403
      RAFTCAST_HTTP: 0.0.0.0:7413
      RAFTCAST_ADVERTISE_GRPC: 127.0.0.1:7403
    ports: ["127.0.0.1:7403:7403", "127.0.0.1:7413:7413"]
    volumes: ["node3:/data", "secrets:/secrets"]

  # It serves once `raftcast member add` has made it a member.
  relay1:
    <<: *node
    profiles: [relay]
    environment:
      <<: *environment
      RAFTCAST_ID: relay1
      RAFTCAST_JOIN: node1:7421,node2:7421,node3:7421
      RAFTCAST_PEERS: relay1=relay1:7421 # With --join, it only gives this node's own address.
      RAFTCAST_GRPC: 0.0.0.0:7404
      RAFTCAST_HTTP: 0.0.0.0:7414
      RAFTCAST_ADVERTISE_GRPC: 127.0.0.1:7404
    ports: ["127.0.0.1:7404:7404", "127.0.0.1:7414:7414"]
    volumes: ["relay1:/data", "secrets:/secrets"]

  # See docs/monitoring.md.
  prometheus:
    profiles: [monitoring]
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    command: [--config.file=/etc/raftcast/prometheus.yml, --storage.tsdb.path=/prometheus]
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    dns: 127.0.0.1
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy/prometheus:/etc/raftcast:ro", "prometheus:/prometheus"]

volumes:
  prometheus:
  node1:
  node2:
  node3:
  relay1:
  secrets:
