import subprocess

import psutil

from trialforge.sandbox.host.usage import measure


def test_a_process_that_ends_while_it_is_measured_is_charged_no_memory():
    with subprocess.Popen(["sleep", "60"]) as child:

        def ending_after_its_first_reading():
            yield psutil.Process(child.pid)
            child.kill()
            child.wait()

        assert measure(ending_after_its_first_reading(), memory_cap=-1).memory == 0
