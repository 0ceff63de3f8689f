"""Where `serve` shows a campaign's report."""

from pathlib import Path

from trialforge.files import write_whole
from trialforge.lineage.home import CampaignFolder

REPORTS = "/reports"


def note_server(home: Path, api_url: str) -> None:
    write_whole(home / "prefect/address", api_url)


def report_address(folder: CampaignFolder) -> str | None:
    """None unless this run's Prefect server is the `serve` of the campaign's state folder."""
    from prefect.settings import PREFECT_API_URL

    noted = folder.home / "prefect/address"
    if noted.is_file() and noted.read_text() == PREFECT_API_URL.value():
        return f"{REPORTS}/{folder.name}"
    return None
