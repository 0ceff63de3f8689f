"""Installs OpenEvolve and ShinkaEvolve, and puts them under the load with no network but loopback."""

import json
import os
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.throughput.load import GOAL, PROGRAM, SLOTS, Figures, Meter

HERE = Path(__file__).resolve().parent
ENVIRONMENTS = HERE.parents[1] / "build/peers"


@dataclass(frozen=True)
class Peer:
    title: str
    requirement: str
    script: str
    proposals: int
    """How many it may have under way, those that are being evaluated included."""
    reply: str = "{}"

    @property
    def python(self) -> Path:
        return ENVIRONMENTS / self.requirement.replace("==", "-") / "bin/python"


PEERS = {
    "openevolve": Peer("OpenEvolve 0.4.1", "openevolve==0.4.1", "peer_openevolve.py", SLOTS),
    "openevolve-locked": Peer(
        "OpenEvolve 0.4.1, 12 workers and our lock", "openevolve==0.4.1", "peer_openevolve.py", 3 * SLOTS
    ),
    "shinka": Peer(
        "ShinkaEvolve 0.0.7",
        "shinka-evolve==0.0.7",
        "peer_shinka.py",
        3 * SLOTS,
        "<NAME>\nanother_term\n</NAME>\n<DESCRIPTION>\nAnother term.\n</DESCRIPTION>\n<DIFF>\n{}\n</DIFF>",
    ),
}


def install(peer: Peer) -> None:
    environment = peer.python.parent.parent
    if (environment / "installed").exists():
        return
    print(f"Installing {peer.requirement} into {environment}", file=sys.stderr)
    uv = [sys.executable, "-m", "uv", "--quiet"]
    for step in (
        ["venv", "--clear", "--python", sys.executable, environment],
        ["pip", "install", "--compile-bytecode", "--python", peer.python, peer.requirement],
    ):
        if subprocess.run([*uv, *step], env={"UV_SYSTEM_CERTS": "1"} | os.environ, check=False).returncode:
            raise SystemExit(f"Cannot install {peer.requirement}. Name the other parts to run without it.")
    (environment / "installed").touch()


def measure_peer(name: str, folder: Path, trials: int) -> Figures:
    """The peer and its model share a network namespace and a process namespace, which nothing outlives."""
    folder.mkdir(parents=True)
    walls = "bwrap --dev-bind / / --proc /proc --unshare-net --unshare-pid --die-with-parent"
    done = subprocess.run(
        [*walls.split(), sys.executable, "-m", "benchmarks.throughput.peers", name, folder, str(trials)],
        cwd=HERE.parents[1],
        stdout=subprocess.PIPE,
        check=False,
    )
    if done.returncode:
        raise SystemExit(f"{PEERS[name].title} could not be measured.")
    return Figures(**json.loads(done.stdout))


def _measure(peer: Peer, folder: Path, trials: int) -> Figures:
    (folder / "program.py").write_text(PROGRAM)
    meter, stamps = Meter(trials, peer.reply.format), folder / "stamps.jsonl"
    with meter.serving() as url:
        load = {"url": url, "goal": GOAL, "trials": trials, "slots": SLOTS, "proposals": peer.proposals}
        env = {"PATH": os.defpath, "HOME": str(folder), "DO_NOT_TRACK": "1", "STAMPS": str(stamps)}
        meter.run([peer.python, "-P", HERE / peer.script], folder, env | {"LOAD": json.dumps(load)})
    results = map(json.loads, stamps.read_text().splitlines())
    return meter.figures([(result["started"], result["ended"]) for result in results])


if __name__ == "__main__":
    print(json.dumps(asdict(_measure(PEERS[sys.argv[1]], Path(sys.argv[2]), int(sys.argv[3])))))
