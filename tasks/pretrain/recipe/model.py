"""A small pre-norm transformer over bytes."""

import torch
from torch import nn

DEPTH = 2
WIDTH = 48
HEADS = 4
MLP_RATIO = 4
EMBEDDING_SCALE = 0.1

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention_in = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.attention_out = nn.Linear(width, width)
        inner = MLP_RATIO * width
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, inner), nn.ReLU(), nn.Linear(inner, width)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        query, key, value = self.attention_in(x).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.attention_out(attended.transpose(1, 2).flatten(2))
        return torch.add(x, self.mlp(x))


class Transformer(nn.Module):
    def __init__(self, length: int, scale: int) -> None:
        super().__init__()
        width = WIDTH * scale
        self.length = length
        self.tokens = nn.Parameter(EMBEDDING_SCALE * torch.randn(256, width))
        self.positions = nn.Parameter(EMBEDDING_SCALE * torch.randn(length, width))
        self.blocks = nn.Sequential(*(Block(width) for _ in range(DEPTH)))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 256))

    def forward(self, text: torch.Tensor) -> torch.Tensor:
        """For rows of bytes, the loss in nats on each byte after the first."""
        x = nn.functional.embedding(text[:, :-1], self.tokens) + self.positions[: text.shape[1] - 1]
        logits = self.head(self.blocks(x)).flatten(0, 1)
        losses = nn.functional.cross_entropy(logits, text[:, 1:].flatten(), reduction="none")
        return losses.view(len(text), -1)
