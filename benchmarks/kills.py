"""Kills and pauses campaigns in every phase, and audits each one. Run it as `python -m benchmarks.kills`.

A scripted model on loopback proposes, so this measures the harness and says nothing about any model.
"""

import argparse
import os
import random
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.support.kills import survive_kills
from tests.support.strikes import PHASES, survive_strikes
from tests.support.tasks.toy import TRIALFORGE

STRIKES_PER_PHASE = 3
KILLS_PER_CAMPAIGN = 10


@contextmanager
def new_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TRIALFORGE_HOME"] = f"{scratch}/home"
        yield Path(scratch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--strikes", type=int, default=200, help="Aimed at each phase, without Prefect.")
    parser.add_argument("--kills", type=int, default=0, help="Of the whole command, with Prefect's server.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--sandbox", default="auto")
    given = parser.parse_args()
    dice, hit, landed = random.Random(given.seed), Counter[str](), 0
    while hit.total() < given.strikes:
        with new_folder() as folder:
            hit += survive_strikes(folder, dice, each=STRIKES_PER_PHASE, sandbox=given.sandbox)
        phases = ", ".join(f"{hit[phase]} {phase}" for phase in PHASES)
        print(f"{hit.total()} strikes ({phases}): nothing lost, doubled, mixed or left on disk", flush=True)
    while landed < given.kills:
        with new_folder() as folder:
            kills = min(KILLS_PER_CAMPAIGN, given.kills - landed)
            struck, again = survive_kills(
                [*TRIALFORGE, "run"],
                folder,
                folder / "home",
                dice,
                kills=kills,
                trials=9,
                sandbox=given.sandbox,
            )
        landed += struck
        print(
            f"{landed} kills: nothing lost or doubled; {again} answered requests were made again", flush=True
        )


if __name__ == "__main__":
    main()
