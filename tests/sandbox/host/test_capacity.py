import os

import pytest

from tests.support.tasks.toy_task import toy_task, write_files
from trialforge.evaluators.stages import caps_for
from trialforge.flows.engine.slots import plan_slots
from trialforge.sandbox.host import capacity

V2 = {"self": "0::/job/step\n", "job/cpu.max": "400000 100000\n", "job/memory.max": "629145600\n"}
V1 = {
    "self": "3:cpu,cpuacct:/docker/abc\n2:memory:/docker/abc\n",
    "cpu,cpuacct/cpu.cfs_quota_us": "400000\n",
    "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
    "memory/memory.limit_in_bytes": "629145600\n",
}
UNLIMITED = {"self": "0::/\n", "cpu.max": "max 100000\n", "memory.max": "max\n"}


@pytest.mark.parametrize(
    ("files", "variables"),
    [
        (V2 | {"job/step/memory.max": "max\n"}, {}),
        (V1, {}),
        (UNLIMITED, {"SLURM_CPUS_ON_NODE": "4", "SLURM_MEM_PER_NODE": "600"}),
        (UNLIMITED, {"SLURM_CPUS_ON_NODE": "4", "SLURM_MEM_PER_CPU": "150"}),
    ],
)
def test_slots_and_limits_follow_the_container_or_the_job(tmp_path, monkeypatch, files, variables):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    monkeypatch.setattr(capacity, "CGROUPS", write_files(tmp_path / "cgroup", files))
    monkeypatch.setattr(capacity, "MEMBERSHIP", tmp_path / "cgroup/self")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    task = toy_task(tmp_path, {"stages.run.cpus": 1}).task
    assert plan_slots(task, None, None).count == 4
    caps = caps_for(task.stages.score, 4)
    assert (caps.cpus, caps.memory) == (1, 450 * 2**20)
    assert (
        plan_slots(
            toy_task(tmp_path, {"stages.run.cpus": 1, "stages.run.memory": "300MB"}).task, None, None
        ).count
        == 2
    )
