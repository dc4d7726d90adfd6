# One server on this host's NVIDIA GPUs:  docker compose -f deploy/compose.yaml up -d gpu
# One on its CPU:                         docker compose -f deploy/compose.yaml up -d cpu
# The first start prints a token:         docker compose -f deploy/compose.yaml logs gpu
name: raymill

x-server: &server
  ports: ["8080:8080"]
  volumes: ["data:/data"]
  tmpfs: [/tmp]
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 1m

services:
  gpu:
    <<: *server
    image: raymill
    build: {context: .., dockerfile: deploy/Dockerfile, target: gpu}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu, compute, utility]}]

  cpu:
    <<: *server
    profiles: [cpu]
    image: raymill:cpu
    build: {context: .., dockerfile: deploy/Dockerfile, target: cpu}

volumes:
  data:
