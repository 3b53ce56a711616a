# A hub with Mosquitto, PostgreSQL and an S3 store. Copy example.env to .env, fill it in, and run: docker compose up
name: spoorkit

x-hub: &hub
  build:
    context: ..
    dockerfile: deploy/hub.Dockerfile
  environment:
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    AWS_ENDPOINT: http://store:8333
    AWS_ALLOW_HTTP: "true" # it never leaves the network of these containers
    AWS_REGION: us-east-1
    AWS_ACCESS_KEY_ID: spoorkit
    AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?set it in .env}
  volumes:
    - hub:/data
    - broker:/broker
    - ./set-up-hub.sh:/set-up-hub.sh:ro

services:
  set-up:
    <<: *hub
    entrypoint: [sh, /set-up-hub.sh]
    command: [/data, /broker, "${HUB_HOST:?set it in .env}", "8883", "postgresql://spoorkit@database:5432/spoorkit"]
    depends_on:
      database: { condition: service_healthy }

  hub:
    <<: *hub
    command:
      - serve
      - /data/project
      - --host=0.0.0.0
      - --port=8443
      - --allow-host=${HUB_HOST}
      - --tls-cert=/data/tls/cert.pem
      - --tls-key=/data/tls/key.pem
    ports: ["8443:8443"]
    restart: unless-stopped
    depends_on:
      set-up: { condition: service_completed_successfully }
      bucket: { condition: service_completed_successfully }

  broker:
    image: eclipse-mosquitto:2
    command: [mosquitto, -c, /broker/mosquitto.conf]
    user: "1883"
    volumes: ["broker:/broker:ro"]
    ports: ["8883:8883"]
    networks:
      default:
        aliases: ["${HUB_HOST}"] # so that the hub reaches it by the name in its certificate
    restart: unless-stopped
    depends_on:
      set-up: { condition: service_completed_successfully }

  database:
    image: postgres:15
    environment:
      POSTGRES_USER: spoorkit
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=spoorkit]
      interval: 2s
      retries: 60
    restart: unless-stopped

  store:
    image: chrislusf/seaweedfs
    command: [server, -s3, -dir=/data, -ip=127.0.0.1, -ip.bind=127.0.0.1, -s3.ip.bind=0.0.0.0, -master.telemetry=false]
    environment:
      AWS_ACCESS_KEY_ID: spoorkit
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET}
    volumes: ["store:/data"]
    restart: unless-stopped

  # SeaweedFS confirms a write before it is on the disk unless told otherwise, and a receipt must mean more.
  bucket:
    image: chrislusf/seaweedfs
    network_mode: service:store
    entrypoint: [sh, -ec]
    command:
      - |
        until echo s3.bucket.list | weed shell -master=127.0.0.1:9333 | grep -q media; do
          echo "s3.bucket.create -name=media" | weed shell -master=127.0.0.1:9333 || sleep 1
        done
        echo "fs.configure -locationPrefix=/buckets/media/ -fsync -apply" | weed shell -master=127.0.0.1:9333

volumes:
  hub:
  broker:
  database:
  store:
