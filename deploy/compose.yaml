# Three replicas behind nginx, on one Redis. See docs/operations.md.
name: callgate

x-hardened: &hardened
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-replica: &replica
  <<: *hardened
  build: {context: .., dockerfile: deploy/Dockerfile}
  environment:
    CALLGATE_STATE_DSN: "redis://:${REDIS_PASSWORD:?set it to letters and digits}@redis:6379"
    MCP_URL: "${MCP_URL:?set it to the URL of your MCP server}"
    AGENT_TOKEN: "${AGENT_TOKEN:?set it to the token that clients will send}"
  networks: [default, store]
  depends_on:
    redis: {condition: service_healthy}
  ulimits: {nofile: 65536}
  # 30 s to drain, and 5 s for the servers to stop.
  stop_grace_period: 40s

services:
  # The whole folder is mounted, so that the lock file comes with the policy and a rename is followed.
  callgate-1:
    <<: *replica
    volumes: ["./policy:/etc/callgate:ro", "state-1:/var/lib/callgate"]
  callgate-2:
    <<: *replica
    volumes: ["./policy:/etc/callgate:ro", "state-2:/var/lib/callgate"]
  callgate-3:
    <<: *replica
    volumes: ["./policy:/etc/callgate:ro", "state-3:/var/lib/callgate"]

  nginx:
    <<: *hardened
    image: nginx:1.28-alpine
    user: nginx
    # Plain HTTP, so loopback only. Add TLS to nginx.conf before opening it further.
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["./nginx.conf:/etc/nginx/nginx.conf:ro"]
    ulimits: {nofile: 65536}
    # nginx looks up the replicas' addresses only when it starts.
    depends_on:
      callgate-1: {condition: service_started, restart: true}
      callgate-2: {condition: service_started, restart: true}
      callgate-3: {condition: service_started, restart: true}

  redis:
    <<: *hardened
    image: redis:7.4-alpine
    user: redis
    command: [redis-server, /etc/redis.conf, --requirepass, "${REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: "${REDIS_PASSWORD}"
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
    networks: [store]
    volumes: ["./redis.conf:/etc/redis.conf:ro", "redis:/data"]

networks:
  store: {internal: true}

volumes:
  redis:
  state-1:
  state-2:
  state-3:
