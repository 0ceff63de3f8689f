"""Write the next byte's 256 log-probabilities for each context."""

import os
from pathlib import Path

import model
import numpy as np


def main() -> None:
    weights = model.load(Path(os.environ["TRIAL_ARTIFACTS"], "weights.npz"))
    contexts = np.load(Path(os.environ["TRIAL_DATA"], "contexts.npy"))
    *_, logprobs = model.forward(weights, contexts[:, -model.context_length(weights) :])
    logprobs.astype("<f4").tofile(Path(os.environ["TRIAL_OUTPUT"], "logprobs.f32"))


if __name__ == "__main__":
    main()
