#!/bin/sh
# Makes the bucket, the work pool and the deployments, then runs them. Safe to run again.
set -eu

mkdir -p "$TRIALFORGE_HOME" "$TMPDIR"
AWS_RETRY_MODE=standard AWS_MAX_ATTEMPTS=10 python - <<'END'
import os

import boto3

s3, name = boto3.client("s3"), os.environ["TRIALFORGE_STORE"].split("/")[2]
if name not in [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]]:
    s3.create_bucket(Bucket=name)
END
prefect --no-prompt work-pool create trialforge --type process --overwrite
prefect --no-prompt deploy --all
exec prefect worker start --pool trialforge
