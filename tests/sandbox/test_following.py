"""A job's output is passed on as it comes, and the job can be stopped because of it."""

import threading

from tests.support.processes import running, unique_sleep


def test_a_job_is_stopped_for_what_it_has_printed(sandbox, make_job):
    sleep, heard = unique_sleep(), {"stdout": bytearray(), "stderr": bytearray()}
    job = make_job(
        f"echo out; echo err >&2; {sleep}",
        caps={"seconds": 90},
        printed=lambda stream, data: heard[stream].extend(data),
        should_stop=lambda: heard == {"stdout": b"out\n", "stderr": b"err\n"},
    )
    assert sandbox.run(job, threading.Event()).ending == "stopped"
    assert not running(sleep)
