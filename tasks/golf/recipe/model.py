"""A byte-level language model: embeddings of the last few bytes, one hidden layer, a softmax."""

from pathlib import Path

import numpy as np

Weights = dict[str, np.ndarray]


def initialize(rng: np.random.Generator, context: int, embedding: int, hidden: int, scale: float) -> Weights:
    weights = {
        "embed": rng.normal(0, scale, (256, embedding)),
        "hidden": rng.normal(0, (context * embedding) ** -0.5, (context * embedding, hidden)),
        "hidden_bias": np.zeros(hidden),
        "output": rng.normal(0, hidden**-0.5, (hidden, 256)),
        "output_bias": np.zeros(256),
    }
    return {name: array.astype(np.float32) for name, array in weights.items()}


def context_length(weights: Weights) -> int:
    return int(weights["hidden"].shape[0] // weights["embed"].shape[1])


def forward(weights: Weights, contexts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The embedded contexts, the hidden activations, and the next byte's log-probabilities."""
    inputs = weights["embed"][contexts].reshape(len(contexts), -1)
    hidden = np.maximum(inputs @ weights["hidden"] + weights["hidden_bias"], 0)
    logits = hidden @ weights["output"] + weights["output_bias"]
    logits -= logits.max(axis=1, keepdims=True)
    return inputs, hidden, logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))


def gradients(weights: Weights, contexts: np.ndarray, targets: np.ndarray) -> tuple[float, Weights]:
    """The mean cross-entropy in nats, and its gradients."""
    inputs, hidden, logprobs = forward(weights, contexts)
    rows = np.arange(len(targets))
    d_logits = np.exp(np.maximum(logprobs, -30))  # Denormal numbers would slow the products below.
    d_logits[rows, targets] -= 1
    d_logits /= len(targets)
    d_hidden = (d_logits @ weights["output"].T) * (hidden > 0)
    d_inputs = d_hidden @ weights["hidden"].T
    width = weights["embed"].shape[1]
    cells = contexts.astype(np.intp).reshape(-1, 1) * width + np.arange(width)
    d_embed = np.bincount(cells.ravel(), d_inputs.ravel(), 256 * width)
    return float(-logprobs[rows, targets].mean()), {
        "embed": d_embed.reshape(256, width).astype(np.float32),
        "hidden": inputs.T @ d_hidden,
        "hidden_bias": d_hidden.sum(axis=0),
        "output": hidden.T @ d_logits,
        "output_bias": d_logits.sum(axis=0),
    }


def save(weights: Weights, path: Path, bits: int) -> None:
    """Store each array as integers of 8 or 16 bits, with one scale."""
    packed = {}
    for name, array in weights.items():
        scale = max(np.abs(array).max(), 1e-8) / (2 ** (bits - 1) - 1)
        packed[name] = np.round(array / scale).astype(f"int{bits}")
        packed[f"{name}.scale"] = np.asarray(scale, np.float32)
    np.savez(path, **packed)


def load(path: Path) -> Weights:
    with np.load(path) as packed:
        names = [name for name in packed if not name.endswith(".scale")]
        return {name: packed[name].astype(np.float32) * packed[f"{name}.scale"] for name in names}
