# Build from the top of the repository: docker build -f deployments/Dockerfile -t nightloom:local .
# Add whatever your repositories need for their setup and checks.
FROM python:3.13-slim

RUN apt-get update \
    && apt-get install -y --no-install-recommends git openssh-client tini \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml hatch_build.py README.md LICENSE /source/
COPY flows /source/flows
COPY tasks /source/tasks
COPY src /source/src
RUN pip install --no-cache-dir uv "/source[mcp]" \
    && useradd --create-home nightloom

USER nightloom
WORKDIR /home/nightloom
# A run waits for two polls, one for the fleet and one for its session.
ENV DO_NOT_TRACK=1 PREFECT_WORKER_QUERY_SECONDS=1
ENTRYPOINT ["tini", "-g", "--"]
CMD ["prefect", "worker", "start", "--pool", "nightloom", "--type", "process"]
