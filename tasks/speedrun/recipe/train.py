"""Train a small convolutional network, then classify the held-out images. All of it is timed."""

import argparse
import os
from pathlib import Path

import numpy as np
import torch
from torch import nn

EXAMPLES = 40_000
BATCH_SIZE = 128
WIDTH = 16
LEARNING_RATE = 0.005
WARMUP_FRACTION = 0.2
WEIGHT_DECAY = 0.01
LABEL_SMOOTHING = 0.1

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def read(name: str) -> torch.Tensor:
    return torch.from_numpy(np.load(Path(os.environ["TRIAL_DATA"], f"{name}.npy"))).to(DEVICE)


def normalized(images: torch.Tensor) -> torch.Tensor:
    return images[:, None] / 127.5 - 1


def network(side: int, width: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, width, 3, stride=2, padding=1, bias=False),
        nn.BatchNorm2d(width),
        nn.ReLU(),
        nn.Conv2d(width, 2 * width, 3, stride=2, padding=1, bias=False),
        nn.BatchNorm2d(2 * width),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(2 * width * (side // 4) ** 2, 10),
    )


def train(model: nn.Module, images: torch.Tensor, labels: torch.Tensor, steps: int) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=WEIGHT_DECAY)
    epochs = steps * BATCH_SIZE // len(images) + 1
    order = torch.cat([torch.randperm(len(images), device=DEVICE) for _ in range(epochs)])
    for step, batch in enumerate(torch.split(order, BATCH_SIZE)[:steps]):
        done = (step + 0.5) / steps
        for group in optimizer.param_groups:
            group["lr"] = LEARNING_RATE * min(done / WARMUP_FRACTION, (1 - done) / (1 - WARMUP_FRACTION))
        logits = model(normalized(images[batch]))
        loss = nn.functional.cross_entropy(logits, labels[batch], label_smoothing=LABEL_SMOOTHING)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()


@torch.no_grad()
def classify(model: nn.Module, images: torch.Tensor) -> torch.Tensor:
    model.eval()
    return torch.cat([model(normalized(batch)).argmax(dim=1) for batch in torch.split(images, 500)])


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--scale", type=int, default=1, help="the width times this, the examples its square")
    scale = parser.parse_args().scale
    torch.manual_seed(int(os.environ["TRIAL_SEED"]))
    images, labels = read("train_images"), read("train_labels").long()
    model = network(images.shape[-1], WIDTH * scale).to(DEVICE)
    train(model, images, labels, EXAMPLES * scale**2 // BATCH_SIZE)
    classes = classify(model, read("images")).to("cpu", torch.uint8)
    classes.numpy().tofile(Path(os.environ["TRIAL_OUTPUT"], "classes.u8"))


if __name__ == "__main__":
    main()
