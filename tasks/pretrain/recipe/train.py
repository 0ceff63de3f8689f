"""Train the transformer with AdamW on a fixed number of tokens."""

import argparse
import json
import os
from pathlib import Path

import data
import torch
from model import DEVICE, Transformer

TOKENS = 200_000
LEARNING_RATE = 0.003
WARMUP_FRACTION = 0.05
DECAY_FRACTION = 0.5
WEIGHT_DECAY = 0.1
BETA1 = 0.9
BETA2 = 0.95
GRADIENT_CLIP = 1.0


def report(percent: int, loss: float) -> None:
    """Steps count the percent that is done, so that runs with other batch sizes compare."""
    with Path(os.environ.get("TRIAL_PROGRESS", os.devnull)).open("a") as file:
        print(json.dumps({"step": percent, "loss": loss}), file=file)


def train(model: Transformer, scale: int) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), betas=(BETA1, BETA2), weight_decay=WEIGHT_DECAY)
    losses, reported = [], 0
    for step, (done, batch) in enumerate(data.batches(TOKENS * scale**2, data.BATCH_SIZE * scale, DEVICE)):
        for group in optimizer.param_groups:
            schedule = min(done / WARMUP_FRACTION, 1, (1 - done) / DECAY_FRACTION)
            group["lr"] = LEARNING_RATE / scale**0.5 * schedule
        loss = model(batch).mean()
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), GRADIENT_CLIP)
        optimizer.step()
        if step % (100 * scale) == 0:
            print(f"{done:4.0%} done: loss {loss.item():.3f}", flush=True)
        losses.append(loss.detach())
        if (percent := round(100 * done)) > reported:
            report(percent, torch.stack(losses).mean().item())
            losses, reported = [], percent


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--scale", type=int, default=1, help="width and batch times this, tokens its square")
    scale = parser.parse_args().scale
    torch.manual_seed(int(os.environ["TRIAL_SEED"]))
    model = Transformer(data.SEQUENCE_LENGTH, scale).to(DEVICE)
    train(model, scale)
    checkpoint = {"length": model.length, "scale": scale, "weights": model.state_dict()}
    torch.save(checkpoint, Path(os.environ["TRIAL_OUTPUT"], "model.pt"))


if __name__ == "__main__":
    main()
