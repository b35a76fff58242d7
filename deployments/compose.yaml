# Prefect on PostgreSQL, a worker, MinIO and Hindsight, on one machine. See docs/operations.md.
name: nightloom

# Only `prefect` builds it: two builds of one tag at once fail with "already exists".
x-image: &image
  image: nightloom:local
  pull_policy: never

x-environment: &environment
  PREFECT_API_URL: http://prefect:4200/api
  PREFECT_API_AUTH_STRING: nightloom:${STACK_PASSWORD:?choose one of 16 or more letters and digits}
  NIGHTLOOM_STORE: s3://nightloom/store
  AWS_ENDPOINT_URL: http://minio:9000
  AWS_ACCESS_KEY_ID: nightloom-store
  AWS_SECRET_ACCESS_KEY: ${STACK_PASSWORD}
  AWS_DEFAULT_REGION: us-east-1
  HINDSIGHT_API_URL: http://hindsight:8888
  HINDSIGHT_API_TOKEN: ${STACK_PASSWORD}
  # These come from your shell, if they are set there.
  ANTHROPIC_API_KEY:
  OPENAI_API_KEY:
  GEMINI_API_KEY:
  GITHUB_TOKEN:
  GITLAB_TOKEN:
  GITEA_URL:
  GITEA_TOKEN:

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${STACK_PASSWORD}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, localhost, --username, prefect]
      interval: 2s
      retries: 30

  prefect:
    image: nightloom:local
    build: {context: .., dockerfile: deployments/Dockerfile}
    restart: unless-stopped
    command: [prefect, server, start, --host, 0.0.0.0]
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${STACK_PASSWORD}@postgres/prefect
      PREFECT_SERVER_API_AUTH_STRING: nightloom:${STACK_PASSWORD}
      PREFECT_SERVER_ANALYTICS_ENABLED: "false"
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /home/nightloom/ui
      # Written one at a time, task runs fall behind a fleet, and the server drops them.
      PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE: "500"
      PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL: "1"
    ports: [127.0.0.1:4200:4200]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://localhost:4200/api/health').raise_for_status()"]
      interval: 5s
      retries: 40

  minio:
    # MinIO's makers no longer publish images. This is Chainguard's build.
    image: cgr.dev/chainguard/minio:latest
    restart: unless-stopped
    command: [server, /data]
    environment:
      MINIO_ROOT_USER: nightloom-store
      MINIO_ROOT_PASSWORD: ${STACK_PASSWORD}
    volumes: [minio:/data]
    ports: [127.0.0.1:9000:9000]

  bucket:
    <<: *image
    restart: on-failure
    environment: *environment
    command:
      - python
      - -c
      - |
        import boto3, contextlib
        s3 = boto3.client("s3")
        with contextlib.suppress(s3.exceptions.BucketAlreadyOwnedByYou):
            s3.create_bucket(Bucket="nightloom")
    depends_on: [minio]

  hindsight:
    image: ghcr.io/vectorize-io/hindsight:1.2.0
    profiles: [memory]
    restart: unless-stopped
    environment:
      HINDSIGHT_API_LLM_API_KEY: ${OPENAI_API_KEY:-}
      HINDSIGHT_API_TENANT_EXTENSION: hindsight_api.extensions.builtin.tenant:ApiKeyTenantExtension
      HINDSIGHT_API_TENANT_API_KEY: ${STACK_PASSWORD}
    volumes: [hindsight:/home/hindsight/.pg0]

  worker:
    <<: *image
    restart: unless-stopped
    environment: *environment
    volumes: [./jobs:/jobs:ro]
    stop_grace_period: 1m
    depends_on:
      prefect: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}

volumes:
  postgres:
  minio:
  hindsight:
