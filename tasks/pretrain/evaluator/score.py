"""Score multiple-choice answers, centred so that chance is 0 and a perfect score is 1."""

import json
import os
from pathlib import Path

import numpy as np

NAME = "choices.u8"
OPTIONS = 4
PARTS = 100


def score(path: Path, answers: np.ndarray) -> dict[str, float | str | list[float]]:
    if path.is_symlink() or not path.is_file():
        return {"invalid": f"predict must write the plain file $TRIAL_OUTPUT/{NAME}"}
    if (size := path.stat().st_size) != len(answers):
        return {"invalid": f"{NAME} has {size} bytes; write one for each of the {len(answers)} questions"}
    choices = np.fromfile(path, np.uint8)
    if choices.max() >= OPTIONS:
        return {"invalid": f"a choice is a byte from 0 to {OPTIONS - 1}"}
    right, chance = choices == answers, 1 / OPTIONS
    centred = (right - chance) / (1 - chance)
    return {
        "centred_accuracy": (float(right.mean()) - chance) / (1 - chance),
        "accuracy": float(right.mean()),
        "parts": [float(block.mean()) for block in np.array_split(centred, min(PARTS, len(right)))],
    }


if __name__ == "__main__":
    right = np.load(Path(os.environ["TRIAL_DATA"], "answers.npy"))
    print(json.dumps(score(Path(os.environ["TRIAL_ARTIFACTS"], NAME), right)))
