# cp .env.example .env, fill it in, and then: docker compose up -d
name: git-agent

services:
  worker:
    build:
      context: .
      args:
        BASE: ${BASE_IMAGE:-docker.io/library/debian:trixie-slim}
    command: [run, --watch, --listen=9464, --log-format=json, "--repo=${GIT_AGENT_REPO:-}"]
    env_file:
      - path: .env
        required: false
    deploy:
      replicas: ${REPLICAS:-1}
    restart: unless-stopped
    # On SIGTERM, a worker pushes its work so far and releases its leases.
    stop_grace_period: 2m
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    tmpfs: ["/tmp:exec,mode=1777"]
    volumes: ["home:/home/agent"]

  ollama:
    profiles: [ollama]
    image: docker.io/ollama/ollama:0.20.7
    restart: unless-stopped
    volumes: ["models:/root/.ollama"]

volumes:
  home:
  models:
