# A whole installation on one machine; see docs/operations.md. Ports open on loopback only.
name: fairrelease

x-fairrelease: &fairrelease
  build:
    context: ..
    dockerfile: deployments/Dockerfile
  restart: unless-stopped

x-aws: &aws
  AWS_ENDPOINT_URL: http://minio:9000
  AWS_ACCESS_KEY_ID: fairrelease
  AWS_SECRET_ACCESS_KEY: ${MINIO_PASSWORD:?set it to 8 or more characters}
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to letters and digits}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]
      interval: 5s
      retries: 24

  server:
    <<: *fairrelease
    command: [prefect, server, start, --host, 0.0.0.0]
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD}@postgres/prefect
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
      PREFECT_UI_URL: http://127.0.0.1:4200
      PREFECT_UI_STATIC_DIRECTORY: /home/fairrelease/ui
    ports: ["127.0.0.1:4200:4200"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:4200/api/health').raise_for_status()"]
      interval: 5s
      retries: 60

  minio:
    build:  # conda-forge's build, which is the one that the tests run against
      dockerfile_inline: |
        FROM mambaorg/micromamba:2
        RUN micromamba install --yes --name base --channel conda-forge minio-server
        RUN mkdir /opt/conda/data
    restart: unless-stopped
    command: [sh, -c, "mkdir -p /opt/conda/data/lake /opt/conda/data/private && exec minio server /opt/conda/data"]
    environment:
      MINIO_ROOT_USER: fairrelease
      MINIO_ROOT_PASSWORD: ${MINIO_PASSWORD}
      MINIO_UPDATE: "off"
    volumes: ["minio:/opt/conda/data"]
    ports: ["127.0.0.1:9000:9000"]

  worker: &worker
    <<: *fairrelease
    environment:
      <<: *aws
      PREFECT_API_URL: http://server:4200/api
    volumes: ["${FAIRRELEASE_CONFIGS:?set it to the folder of your configs}:/configs:ro"]
    depends_on:
      server: {condition: service_healthy}
      minio: {condition: service_started}

  gpu-worker:  # only with --profile gpu; the host needs the NVIDIA Container Toolkit
    <<: *worker
    profiles: [gpu]
    command: [prefect, worker, start, --pool, gpu, --type, process]
    volumes: []
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

volumes:
  postgres:
  minio:
