"""Score predicted classes. The gate is on `margin`, since each data set has its own target accuracy."""

import json
import os
from pathlib import Path

import numpy as np

NAME = "classes.u8"
CLASSES = 10


def score(path: Path, labels: np.ndarray, target: float) -> dict[str, float | str]:
    if path.is_symlink() or not path.is_file():
        return {"invalid": f"run must write the plain file $TRIAL_OUTPUT/{NAME}"}
    if (size := path.stat().st_size) != len(labels):
        return {"invalid": f"{NAME} has {size} bytes; write one for each of the {len(labels)} images"}
    classes = np.fromfile(path, np.uint8)
    if classes.max() >= CLASSES:
        return {"invalid": f"a class is a byte from 0 to {CLASSES - 1}"}
    accuracy = float((classes == labels).mean())
    return {
        "accuracy": accuracy,
        "margin": accuracy - target,
        "feedback": f"accuracy {accuracy:.4f}; the target is {target:g}",
    }


if __name__ == "__main__":
    answers, output = Path(os.environ["TRIAL_DATA"]), Path(os.environ["TRIAL_ARTIFACTS"], NAME)
    print(json.dumps(score(output, np.load(answers / "labels.npy"), float(np.load(answers / "target.npy")))))
