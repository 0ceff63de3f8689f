"""Choose, for each question, the option that the model finds most likely after the context."""

import os
from pathlib import Path

import numpy as np
import torch
from model import DEVICE, Transformer


def read(name: str) -> torch.Tensor:
    return torch.from_numpy(np.load(Path(os.environ["TRIAL_DATA"], f"{name}.npy"))).to(DEVICE).long()


@torch.no_grad()
def main() -> None:
    checkpoint = torch.load(Path(os.environ["TRIAL_ARTIFACTS"], "model.pt"), DEVICE)
    model = Transformer(checkpoint["length"], checkpoint["scale"]).to(DEVICE).eval()
    model.load_state_dict(checkpoint["weights"])
    contexts, options = read("contexts"), read("options")
    _, count, length = options.shape
    texts = torch.cat([contexts[:, None].expand(-1, count, -1), options], dim=2).flatten(0, 1)
    batches = torch.split(texts[:, -model.length - 1 :], 128)
    losses = torch.cat([model(batch)[:, -length:].sum(dim=1) for batch in batches])
    choices = losses.view(-1, count).argmin(dim=1).to("cpu", torch.uint8)
    choices.numpy().tofile(Path(os.environ["TRIAL_OUTPUT"], "choices.u8"))


if __name__ == "__main__":
    main()
