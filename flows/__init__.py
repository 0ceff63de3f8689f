"""The campaign loop, and the Prefect flows and tasks that run it."""

import os

# Prefect reads these when it is imported, and the servers that we start inherit them.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
os.environ.setdefault("PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY", "false")
# While its server is away, Prefect would print each event that it will send later. We say so once.
os.environ.setdefault("PREFECT_INTERNAL_LOGGING_LEVEL", "CRITICAL")
