# The coordinator, with its nats-server. See docs/containers.md.
name: secfedner
services:
  coordinator:
    build:
      context: ../..
      dockerfile: Containerfile
      target: coordinator
    ports:
      # To advertise another port, put it on the left, and give `init` --listen 0.0.0.0:4222.
      - "4222:4222"
    volumes:
      - data:/data
      - ./cards:/data/cards:ro
    # Status 0 is a finished run. Status 2 is a refusal, which a restart does not mend. Compose
    # cannot exempt one status, so the tries are limited.
    restart: on-failure:5
    # Only the coordinator gets the signal, and it then stops its server.
    init: true
    stop_grace_period: 30s
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true
    # A core dump would hold the certificate authority's key.
    ulimits:
      core: 0
volumes:
  data:
