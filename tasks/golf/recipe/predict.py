"""Write the next byte's 256 log-probabilities for each context: the network's, mixed with the counts'."""

import os
from pathlib import Path

import counts
import model
import numpy as np

COUNT_WEIGHT = 0.5


def main() -> None:
    weights = model.load(Path(os.environ["TRIAL_ARTIFACTS"], "weights.npz"))
    contexts = np.load(Path(os.environ["TRIAL_DATA"], "contexts.npy"))
    *_, logprobs = model.forward(weights, contexts[:, -model.context_length(weights) :])
    mixed = (1 - COUNT_WEIGHT) * np.exp(logprobs) + COUNT_WEIGHT * counts.probabilities(contexts)
    np.log(mixed).astype("<f4").tofile(Path(os.environ["TRIAL_OUTPUT"], "logprobs.f32"))


if __name__ == "__main__":
    main()
