# Three nodes, three NATS servers and HAProxy, on one host's CPU. docs/cluster.md has the steps.
name: raymill-cluster

x-nats-environment: &nats-environment
  NATS_LISTEN: 0.0.0.0:4222
  NATS_CLUSTER_LISTEN: 0.0.0.0:6222
  NATS_STORE: /data
  NATS_PASSWORD: ${NATS_PASSWORD:?set NATS_PASSWORD in deploy/.env}
  NATS_ROUTES: >-
    ["nats://route:${NATS_PASSWORD}@nats1:6222", "nats://route:${NATS_PASSWORD}@nats2:6222",
    "nats://route:${NATS_PASSWORD}@nats3:6222"]

x-nats: &nats
  image: nats:2.10
  command: [--config, /etc/nats/raymill.conf, --http_port, "8222"]
  configs: [{source: nats, target: /etc/nats/raymill.conf}]
  restart: unless-stopped

x-node: &node
  image: raymill:cpu
  pull_policy: never
  environment:
    RAYMILL_STORE: nats://raymill:${NATS_PASSWORD}@nats1,nats2,nats3?replicas=3
    RAYMILL_TOKEN: ${RAYMILL_TOKEN:?set RAYMILL_TOKEN in deploy/.env}
  depends_on: [nats1, nats2, nats3]
  tmpfs: [/tmp]
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 1m

services:
  nats1: {<<: *nats, environment: {<<: *nats-environment, NATS_NAME: nats1}, volumes: ["nats1:/data"]}
  nats2: {<<: *nats, environment: {<<: *nats-environment, NATS_NAME: nats2}, volumes: ["nats2:/data"]}
  nats3: {<<: *nats, environment: {<<: *nats-environment, NATS_NAME: nats3}, volumes: ["nats3:/data"]}
  node1: {<<: *node, volumes: ["node1:/data"]}
  node2: {<<: *node, volumes: ["node2:/data"]}
  node3: {<<: *node, volumes: ["node3:/data"]}
  haproxy:
    image: haproxy:2.8
    ports: ["8080:8080"]
    environment:
      RAYMILL_FRONT: :8080
      RAYMILL_NODE_1: node1:8080
      RAYMILL_NODE_2: node2:8080
      RAYMILL_NODE_3: node3:8080
    configs: [{source: haproxy, target: /usr/local/etc/haproxy/haproxy.cfg}]
    depends_on: [node1, node2, node3]
    restart: unless-stopped

configs:
  nats: {file: ./nats.conf}
  haproxy: {file: ./haproxy.cfg}

volumes: {nats1: {}, nats2: {}, nats3: {}, node1: {}, node2: {}, node3: {}}
