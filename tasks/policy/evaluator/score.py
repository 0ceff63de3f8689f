"""The mean true gain that a policy reaches, in percent of what each landscape's best design allows."""

import json
import os
from pathlib import Path
from random import Random
from statistics import fmean

from landscapes import LANDSCAPES, Rugged
from plain_code import objection
from simulation import true_gain

from trialforge.errors import BadInput
from trialforge.policy import Policy

EACH_KIND = 20


def report(source: str, family: str, size: int, seed: str) -> dict[str, object]:
    policy = Policy(source, "policy.py")
    if problem := objection(source):
        return {"invalid": problem}

    def share(kind: str, number: int) -> float:
        land = LANDSCAPES[kind](f"{family} {number}")
        best = max(peak for peak, _, _ in land.designs) if isinstance(land, Rugged) else 100
        return 100 * true_gain(policy.choose, land, f"{seed} {kind} {number}") / best

    numbers = Random(seed).sample(range(size), EACH_KIND)
    shares = {kind: [share(kind, number) for number in numbers] for kind in LANDSCAPES}
    gains = {kind: fmean(each) for kind, each in shares.items()}
    parts = [fmean(one_of_each_kind) for one_of_each_kind in zip(*shares.values(), strict=True)]
    by_kind = ", ".join(f"{kind} {gain:.1f}" for kind, gain in gains.items())
    return {
        "true_gain": fmean(gains.values()),
        **gains,
        "parts": parts,
        "feedback": f"By landscape: {by_kind}.",
    }


if __name__ == "__main__":
    held = json.loads(Path(os.environ["TRIAL_DATA"], "family.json").read_text())
    try:
        code = Path(os.environ["TRIAL_ARTIFACTS"], "policy.py").read_text()
        print(json.dumps(report(code, held["name"], held["size"], os.environ["TRIAL_SEED"])))
    except (BadInput, OSError, UnicodeDecodeError) as error:
        print(json.dumps({"invalid": str(error)}))
