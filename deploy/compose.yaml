# In this folder: docker compose up --scale worker=4
name: feedline

x-feedline: &feedline
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    args:
      PYTHON_VERSION: ${PYTHON_VERSION:-3.14}
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-health: &health
  interval: 10s
  timeout: 10s
  start_period: 30s

services:
  secrets:
    <<: *feedline
    entrypoint: [sh, -c]
    command: ["test -e /etc/feedline/token || feedline secrets /etc/feedline"]
    network_mode: none
    volumes:
      - secrets:/etc/feedline

  dispatcher:
    <<: *feedline
    command: [dispatcher]
    environment:
      FEEDLINE_SECRETS: /etc/feedline
      FEEDLINE_LISTEN: 0.0.0.0:7460
      FEEDLINE_STATE_DIR: /var/lib/feedline
    ports:
      - 127.0.0.1:7460:7460
    volumes:
      - secrets:/etc/feedline:ro
      - state:/var/lib/feedline
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      test: [CMD, feedline, health, "127.0.0.1:7460"]
    restart: unless-stopped

  worker:
    <<: *feedline
    command: [worker]
    environment:
      FEEDLINE_SECRETS: /etc/feedline
      FEEDLINE_DISPATCHER: dispatcher:7460
      FEEDLINE_LISTEN: 0.0.0.0:7461
      # Replicas share one host, and by default each would take all of its cores.
      FEEDLINE_PROCESSES: "2"
      FEEDLINE_MEMORY: 1GiB
    volumes:
      - secrets:/etc/feedline:ro
      # Workers must see your files at the trainer's paths:
      # - /data:/data:ro
    depends_on:
      dispatcher: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, feedline, health, "127.0.0.1:7461"]
    deploy:
      replicas: 2
    stop_grace_period: 30s  # A worker drains for up to 25.
    restart: unless-stopped

  trainer:
    <<: *feedline
    entrypoint: [python]
    command: [/app/trainer.py]
    environment:
      FEEDLINE_SECRETS: /etc/feedline
      FEEDLINE_DISPATCHER: dispatcher:7460
    volumes:
      - secrets:/etc/feedline:ro
      - ./trainer.py:/app/trainer.py:ro
    depends_on:
      worker: {condition: service_healthy}

volumes:
  secrets:
  state:
