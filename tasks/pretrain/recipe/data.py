"""Batches of random windows of the training text."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

SEQUENCE_LENGTH = 16
BATCH_SIZE = 32


def batches(tokens: int, size: int, device: torch.device) -> Iterator[tuple[float, torch.Tensor]]:
    """Each batch, beside the fraction of training that is done at its middle."""
    text = torch.from_numpy(np.fromfile(Path(os.environ["TRIAL_DATA"], "train.txt"), np.uint8))
    windows = text.to(device).unfold(0, SEQUENCE_LENGTH + 1, 1)
    steps = tokens // (size * SEQUENCE_LENGTH)
    for step in range(steps):
        yield (step + 0.5) / steps, windows[torch.randint(len(windows), (size,), device=device)].long()
