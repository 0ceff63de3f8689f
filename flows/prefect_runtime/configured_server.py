"""The Prefect server that the user's settings name, if any, and which setting it is."""

import os
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from trialforge.config.task import Task
from trialforge.errors import BadInput, HarnessFault

OPT_OUT = "`export PREFECT_API_URL=` keeps runs on a temporary server of this machine"
_THIS_MACHINE = re.compile(r"localhost|127(\.\d+){3}|0\.0\.0\.0|::1?")


@dataclass(frozen=True)
class ConfiguredServer:
    address: str
    """Without any password."""
    source: str
    is_cloud: bool

    @property
    def notice(self) -> str:
        where = "Prefect Cloud" if self.is_cloud else "the Prefect server"
        return (
            f"Runs are shown on {where} at {self.address}, as {self.source} says. "
            f"It receives their hypotheses, diffs, scores and logs; {OPT_OUT}."
        )

    def check_reachable(self) -> None:
        import httpx
        from prefect.client.orchestration import get_client
        from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings

        with (
            temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0}),
            get_client(httpx_settings={"timeout": 3}, sync_client=True) as client,
        ):
            error = client.api_healthcheck()
        # A server that is only slow gets its chance in the flow, where a stop is heard.
        if error and not isinstance(error, httpx.ReadTimeout):
            cure = f"or else {OPT_OUT}"
            if self.source == "PREFECT_API_URL":
                cure = "or unset PREFECT_API_URL to use a temporary one"
            raise HarnessFault(
                f"The Prefect server at {self.address} does not answer ({str(error) or type(error).__name__}). "
                f"It is named by {self.source}. Start it, {cure}"
            )


def configured_server() -> ConfiguredServer | None:
    from prefect.context import get_settings_context
    from prefect.settings import PREFECT_API_URL, PREFECT_CLOUD_API_URL

    if not (url := PREFECT_API_URL.value()):
        return None
    profile = get_settings_context().profile
    if os.environ.get("PREFECT_API_URL"):
        source = "PREFECT_API_URL"
    elif profile.settings.get(PREFECT_API_URL) == url:
        source = f"your Prefect profile `{profile.name}`"
    else:
        source = "a .env, prefect.toml or pyproject.toml in this folder"
    parts = urlsplit(url)
    address = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    return ConfiguredServer(address, source, url.startswith(PREFECT_CLOUD_API_URL.value()))


def check_closed_to_candidates(task: Task) -> None:
    """A stage with the network shares loopback, where an open server shows sealed results and starts runs."""
    from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL

    online = [name for name, stage in task.stages.named().items() if stage.network and name != "score"]
    host = urlsplit(PREFECT_API_URL.value() or "").hostname or ""
    if online and _THIS_MACHINE.fullmatch(host) and not PREFECT_API_AUTH_STRING.value():
        raise BadInput(
            f"The {online[0]} stage has `network: true`, so candidates could reach this Prefect server, which "
            "has no password. Start `trialforge serve` again with PREFECT_SERVER_API_AUTH_STRING set to "
            "USER:PASSWORD (a worker of your own needs it as PREFECT_API_AUTH_STRING), or take `network` out"
        )
