"""Pack circles by gradient ascent on the sum of radii, with a growing penalty on overlap."""

import os
from pathlib import Path

import numpy as np

RESTARTS = 16
STEPS = 2000
STEP_SIZE = 0.01
FINAL_STEP_SIZE = 0.0001
PENALTY = 10.0
FINAL_PENALTY = 1000.0
MOMENTUM = 0.9
START_RADIUS = 0.05


def distances(circles: np.ndarray) -> np.ndarray:
    """Between the centres of rows (x, y, radius), and infinite from a circle to itself."""
    x, y = circles[..., 0], circles[..., 1]
    squares = (x[..., None] - x[..., None, :]) ** 2 + (y[..., None] - y[..., None, :]) ** 2
    return np.asarray(np.sqrt(squares + np.diag(np.full(x.shape[-1], np.inf))) + 1e-15)


def ascent(circles: np.ndarray, penalty: float) -> np.ndarray:
    """The gradient of the sum of radii, less the penalty on half of each squared overlap."""
    centres, radii, apart = circles[..., :2], circles[..., 2:], distances(circles)
    overlaps = np.maximum(radii + radii.swapaxes(1, 2) - apart, 0)
    below, above = np.maximum(radii - centres, 0), np.maximum(radii + centres - 1, 0)
    springs = overlaps / apart
    push = centres * springs.sum(2, keepdims=True) - springs @ centres + below - above
    squeeze = overlaps.sum(2, keepdims=True) + (below + above).sum(2, keepdims=True)
    return np.concatenate([penalty * push, 1 - penalty * squeeze], axis=2)


def search(rng: np.random.Generator) -> np.ndarray:
    """Run Adam on all the restarts at once."""
    circles = rng.uniform(0.05, 0.95, (RESTARTS, 26, 3))
    circles[..., 2] = START_RADIUS
    mean, square = np.zeros_like(circles), np.ones_like(circles)
    sizes = np.geomspace(STEP_SIZE, FINAL_STEP_SIZE, STEPS)
    for size, penalty in zip(sizes, np.geomspace(PENALTY, FINAL_PENALTY, STEPS), strict=True):
        gradient = ascent(circles, penalty)
        mean += (1 - MOMENTUM) * (gradient - mean)
        square += 0.01 * (gradient**2 - square)
        circles += size * mean / (np.sqrt(square) + 1e-8)
    return circles


def made_valid(circles: np.ndarray) -> np.ndarray:
    """Shrink each circle until it fits, with a margin for rounding."""
    centres, radii = circles[:, :2].clip(1e-3, 1 - 1e-3), circles[:, 2].clip(1e-3)
    radii = np.minimum(radii, np.minimum(centres, 1 - centres).min(axis=1))
    room = (distances(centres) / (radii + radii[:, None])).min(axis=1)
    return np.column_stack([centres, radii * np.minimum(room, 1) - 1e-12])


def main() -> None:
    packings = map(made_valid, search(np.random.default_rng(int(os.environ["TRIAL_SEED"]))))
    best = max(packings, key=lambda circles: circles[:, 2].sum())
    np.savetxt(Path(os.environ["TRIAL_OUTPUT"], "circles.txt"), best)


if __name__ == "__main__":
    main()
