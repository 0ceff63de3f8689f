# trialforge with Prefect. From the repository's root: docker build --file infra/worker.Dockerfile .
FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install --yes --no-install-recommends git \
    && rm -rf /var/lib/apt/lists/*

# A path that the machine does not have, so that its engine can never mount some other Python for this one.
ENV PATH=/opt/trialforge-worker/bin:$PATH
COPY . /source
RUN python -m venv /opt/trialforge-worker && pip install --no-cache-dir /source

ENV DO_NOT_TRACK=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT=false
WORKDIR /deploy
COPY prefect.yaml infra/start-worker.sh ./
CMD ["sh", "start-worker.sh"]
