"""Score multiple-choice answers, centred so that chance is 0 and a perfect score is 1."""

import json
import os
from pathlib import Path

import numpy as np

NAME = "choices.u8"
OPTIONS = 4


def score(path: Path, answers: np.ndarray) -> dict[str, float | str]:
    if path.is_symlink() or not path.is_file():
        return {"invalid": f"predict must write the plain file $TRIAL_OUTPUT/{NAME}"}
    if (size := path.stat().st_size) != len(answers):
        return {"invalid": f"{NAME} has {size} bytes; write one for each of the {len(answers)} questions"}
    choices = np.fromfile(path, np.uint8)
    if choices.max() >= OPTIONS:
        return {"invalid": f"a choice is a byte from 0 to {OPTIONS - 1}"}
    accuracy, chance = float((choices == answers).mean()), 1 / OPTIONS
    return {"centred_accuracy": (accuracy - chance) / (1 - chance), "accuracy": accuracy}


if __name__ == "__main__":
    right = np.load(Path(os.environ["TRIAL_DATA"], "answers.npy"))
    print(json.dumps(score(Path(os.environ["TRIAL_ARTIFACTS"], NAME), right)))
