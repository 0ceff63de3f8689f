"""What `check` says about a task's curve."""

import gzip
import json

from trialforge.evaluators.progress.find_pattern import find_progress
from trialforge.lineage.artifacts.logs import log_path
from trialforge.lineage.home import CampaignFolder
from trialforge.records import Trial


def suggested_progress(folder: CampaignFolder, baseline: Trial) -> str | None:
    """The task file's `progress` line that reads a curve from what the baseline printed."""
    path = log_path(folder, baseline.full_runs[0])
    found = find_progress(gzip.decompress(path.read_bytes()).decode()) if path.is_file() else None
    if not (found and found.pattern):
        return None
    pattern = found.pattern.replace("'", "''")
    return f"progress: {{name: {json.dumps(found.name)}, direction: {found.direction}, pattern: '{pattern}'}}"
