"""A second model, which needs no training: the n-grams of the given contexts, counted."""

import numpy as np

COUNT_ORDER = 4
COUNT_DISCOUNT = 0.8


def probabilities(contexts: np.ndarray) -> np.ndarray:
    """The next byte's distribution for each row. Each longer n-gram refines what the shorter ones say."""
    result = np.full((len(contexts), 256), 1 / 256, np.float32)
    for order in range(COUNT_ORDER + 1):
        counts = _followers(contexts, order)
        kept = np.maximum(counts - COUNT_DISCOUNT, 0)
        total = np.maximum(counts.sum(axis=1, keepdims=True), 1)
        result = kept / total + (1 - kept.sum(axis=1, keepdims=True) / total) * result
    return result


def _followers(contexts: np.ndarray, order: int) -> np.ndarray:
    """For each row: how often each byte follows its last `order` bytes, anywhere in the contexts."""
    width = contexts.shape[1]
    keys = np.zeros((len(contexts), width - order + 1), np.int64)
    for offset in range(order):
        keys = keys * 257 + contexts[:, offset : offset + width - order + 1]
    asked, rows = np.unique(keys[:, -1], return_inverse=True)
    places = np.searchsorted(asked, keys[:, :-1]) % len(asked)
    cells = (places * 256 + contexts[:, order:])[asked[places] == keys[:, :-1]]
    return np.bincount(cells, minlength=len(asked) * 256).reshape(-1, 256).astype(np.float32)[rows]
