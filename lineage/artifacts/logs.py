"""All that each run printed, compressed, in the campaign's folder."""

import gzip
import logging
from collections.abc import Iterable
from pathlib import Path

from trialforge.lineage.home import CampaignFolder
from trialforge.records import Evaluation
from trialforge.text import redact

log = logging.getLogger(__name__)


def log_path(folder: CampaignFolder, run: Evaluation) -> Path:
    return folder.path / "logs" / f"{run.trial}-{run.purpose}-{run.seed}.log.gz"


def save_log(folder: CampaignFolder, run: Evaluation, secrets: Iterable[str]) -> None:
    """A log that cannot be written does not cost the run's score."""
    if not run.whole_log:
        return
    path = log_path(folder, run)
    try:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(gzip.compress(redact(run.whole_log, secrets).encode(errors="replace"), 6))
    except OSError as error:
        log.warning("Cannot write %s: %s. The end of the log is in the lineage.", path, error.strerror)
