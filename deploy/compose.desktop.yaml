# For a trainer on a host that cannot reach containers' addresses: Docker Desktop, rootless Docker.
#   docker compose --file compose.yaml --file compose.desktop.yaml up
services:
  worker:
    environment:
      FEEDLINE_ADVERTISE: 127.0.0.1:7461
      FEEDLINE_PROCESSES: ""  # The one worker takes every core.
    ports:
      - 127.0.0.1:7461:7461
    deploy:
      replicas: 1

  trainer:
    profiles: [never]  # In a container, that address would be the trainer's own.
