"""SIGKILLs `trialforge run` at random moments and audits each campaign. Run it as `python -m benchmarks.kills`.

A scripted model on loopback proposes, so this measures the harness and says nothing about any model.
"""

import argparse
import os
import random
import tempfile
from pathlib import Path

from tests.support.kills import survive_kills
from tests.support.toy import TRIALFORGE

KILLS_PER_CAMPAIGN = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--sandbox", default="auto")
    given = parser.parse_args()
    dice, landed, asked_again, campaigns = random.Random(given.seed), 0, 0, 0
    while landed < given.kills:
        with tempfile.TemporaryDirectory() as scratch:
            home = Path(scratch, "home")
            os.environ["TRIALFORGE_HOME"] = str(home)
            kills = min(KILLS_PER_CAMPAIGN, given.kills - landed)
            hit, again = survive_kills(
                [*TRIALFORGE, "run"], Path(scratch), home, dice, kills=kills, trials=9, sandbox=given.sandbox
            )
        landed, asked_again, campaigns = landed + hit, asked_again + again, campaigns + 1
        print(
            f"{landed} kills in {campaigns} campaigns: nothing lost or doubled, and verify passes;", end=" "
        )
        print(f"{asked_again} answered requests were made again", flush=True)


if __name__ == "__main__":
    main()
