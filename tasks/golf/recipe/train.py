"""Train the model with AdamW on random windows of the text."""

import argparse
import os
from pathlib import Path

import model
import numpy as np

EXAMPLES = 200_000
BATCH_SIZE = 128
CONTEXT = 8
EMBEDDING = 16
HIDDEN = 128
EMBEDDING_SCALE = 1.0
LEARNING_RATE = 0.003
DECAY_FRACTION = 1.0
WEIGHT_DECAY = 0.01
BETA1 = 0.9
BETA2 = 0.999
WEIGHT_BITS = 16


def train(text: np.ndarray, steps: int, rng: np.random.Generator) -> model.Weights:
    weights = model.initialize(rng, CONTEXT, EMBEDDING, HIDDEN, EMBEDDING_SCALE)
    means = {name: np.zeros_like(array) for name, array in weights.items()}
    squares = {name: np.zeros_like(array) for name, array in weights.items()}
    windows = np.lib.stride_tricks.sliding_window_view(text, CONTEXT + 1)
    losses = []
    for step in range(1, steps + 1):
        batch = windows[rng.integers(len(windows), size=BATCH_SIZE)]
        loss, gradients = model.gradients(weights, batch[:, :-1], batch[:, -1])
        rate = LEARNING_RATE * min(1, (1 - (step - 1) / steps) / DECAY_FRACTION)
        step_size = rate * (1 - BETA2**step) ** 0.5 / (1 - BETA1**step)
        for name, gradient in gradients.items():
            gradient += 1e-12  # Keeps the moments of idle units clear of slow denormal numbers.
            means[name] += (1 - BETA1) * (gradient - means[name])
            squares[name] += (1 - BETA2) * (gradient * gradient - squares[name])
            weights[name] *= 1 - rate * WEIGHT_DECAY
            weights[name] -= step_size * means[name] / (np.sqrt(squares[name]) + 1e-8)
        losses.append(loss)
        if step % max(1, steps // 5) == 0:
            print(f"step {step}/{steps}: {np.mean(losses[-100:]) / np.log(2):.3f} bits per byte", flush=True)
    return weights


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=EXAMPLES // BATCH_SIZE)
    text = np.fromfile(Path(os.environ["TRIAL_DATA"], "train.txt"), np.uint8)
    rng = np.random.default_rng(int(os.environ["TRIAL_SEED"]))
    weights = train(text, parser.parse_args().steps, rng)
    model.save(weights, Path(os.environ["TRIAL_OUTPUT"], "weights.npz"), WEIGHT_BITS)


if __name__ == "__main__":
    main()
