# docs/docker.md says how to make the secrets in .env, and what listens where.

x-twoway: &twoway
  build: .
  restart: unless-stopped # a simulator that starts before its gateway exits, and so tries again
  stop_grace_period: 30s  # longer than shutdownGrace
  environment:
    GATEWAY_API_KEY: "${GATEWAY_API_KEY:?see docs/docker.md}"

x-node: &node
  <<: *twoway
  profiles: [cluster]
  networks: [cluster]
  depends_on: [redis, postgres]
  command: [serve, --http, ":8080", --mqtt, ":1883"]
  environment:
    GATEWAY_API_KEY: "${GATEWAY_API_KEY:?see docs/docker.md}"
    GATEWAY_SECRET_KEY: "${GATEWAY_SECRET_KEY:-}" # needed for webhooks, handlers and SAS keys
    GATEWAY_REDIS: "redis://:${REDIS_PASSWORD:?see docs/docker.md}@redis:6379"
    GATEWAY_DATABASE: "postgres://twoway:${POSTGRES_PASSWORD:?see docs/docker.md}@postgres:5432/postgres?sslmode=disable"
    GATEWAY_TRUSTED_PROXIES: 10.183.18.2 # the balancer
    GATEWAY_MQTT_PROXY_PROTOCOL: "true"

services:
  gateway:
    <<: *twoway
    command: [serve, --http, ":8080", --mqtt, ":1883", --data, /data]
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:1883:1883"]
    volumes: ["gateway:/data"]

  devices:
    <<: *twoway
    depends_on: [gateway]
    command: [sim, --register, --count, "3", --url, "http://gateway:8080", --broker, "mqtt://gateway:1883"]

  # Three nodes behind a load balancer.

  node1: *node
  node2: *node
  node3: *node

  redis:
    image: redis:8
    profiles: [cluster]
    networks: [cluster]
    restart: unless-stopped
    command: [redis-server, /etc/redis/redis.conf, --requirepass, "${REDIS_PASSWORD:?see docs/docker.md}"]
    volumes: ["./configs/redis.conf:/etc/redis/redis.conf:ro"]

  postgres:
    image: postgres:17 # a later major version would not start on an existing volume
    profiles: [cluster]
    networks: [cluster]
    restart: unless-stopped
    environment:
      POSTGRES_USER: twoway
      POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?see docs/docker.md}"
      POSTGRES_DB: postgres
    volumes: ["postgres:/var/lib/postgresql/data"]

  balancer:
    image: haproxy:3.5
    profiles: [cluster]
    networks:
      cluster:
        ipv4_address: 10.183.18.2
    restart: unless-stopped
    depends_on: [node1, node2, node3]
    command: [haproxy, -f, /etc/haproxy/haproxy.cfg]
    ports: ["127.0.0.1:8081:8080", "127.0.0.1:1884:1883"]
    volumes: ["./configs/haproxy.cfg:/etc/haproxy/haproxy.cfg:ro"]

  cluster-devices:
    <<: *twoway
    profiles: [cluster]
    networks: [cluster]
    depends_on: [balancer]
    command: [sim, --register, --count, "9", --url, "http://balancer:8080", --broker, "mqtt://balancer:1883"]

  # A gateway in front of an external broker.

  mosquitto:
    image: eclipse-mosquitto:2.1-alpine
    profiles: [mosquitto]
    restart: unless-stopped
    user: mosquitto
    environment:
      BROKER_PASSWORD: "${BROKER_PASSWORD:?see docs/docker.md}"
      DEVICE_PASSWORD: "${DEVICE_PASSWORD:?see docs/docker.md}"
    command:
      - sh
      - -ec
      - |
        mosquitto_passwd -c -b /etc/mosquitto/mosquitto.passwd twoway "$$BROKER_PASSWORD"
        mosquitto_passwd -b /etc/mosquitto/mosquitto.passwd sim-1 "$$DEVICE_PASSWORD"
        exec mosquitto -c /etc/mosquitto/mosquitto.conf
    ports: ["127.0.0.1:1885:1883"]
    tmpfs: ["/etc/mosquitto:mode=1777"]
    volumes:
      - ./configs/mosquitto.conf:/etc/mosquitto/mosquitto.conf:ro
      - ./configs/mosquitto.acl:/etc/mosquitto/mosquitto.acl:ro

  mosquitto-gateway:
    <<: *twoway
    profiles: [mosquitto]
    depends_on: [mosquitto]
    command: [serve, --http, ":8080", --data, /data]
    environment:
      GATEWAY_API_KEY: "${GATEWAY_API_KEY:?see docs/docker.md}"
      GATEWAY_BROKER: "mqtt://twoway:${BROKER_PASSWORD:?see docs/docker.md}@mosquitto:1883"
    ports: ["127.0.0.1:8082:8080"]
    volumes: ["mosquitto-gateway:/data"]

  mosquitto-devices:
    <<: *twoway
    profiles: [mosquitto]
    depends_on: [mosquitto-gateway]
    command: [sim, --register, --url, "http://mosquitto-gateway:8080", --broker, "mqtt://sim-1:${DEVICE_PASSWORD:?see docs/docker.md}@mosquitto:1883"]

networks:
  cluster:
    ipam:
      config:
        - subnet: 10.183.18.0/24
          ip_range: 10.183.18.128/25 # no other container can get the balancer's address, which the nodes trust

volumes:
  gateway:
  mosquitto-gateway:
  postgres:
