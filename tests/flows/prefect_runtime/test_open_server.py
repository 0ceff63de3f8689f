import pytest

from tests.support.tasks.toy import toy_task
from trialforge.config.load import load_task
from trialforge.errors import BadInput
from trialforge.flows.prefect_runtime.configured_server import check_closed_to_candidates


@pytest.mark.service
def test_a_candidate_with_the_network_needs_a_server_with_a_password(tmp_path, home):
    from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings

    def check(stage):
        path = toy_task(tmp_path, stages={stage: {"network": True}})
        check_closed_to_candidates(load_task(path, home).task)

    with temporary_settings({PREFECT_API_URL: "http://127.0.0.1:4200/api"}):  # read, and never called
        check("score")
        with pytest.raises(BadInput, match=r"The run stage .* PREFECT_SERVER_API_AUTH_STRING"):
            check("run")
        with temporary_settings({PREFECT_API_AUTH_STRING: "me:secret"}):
            check("run")
