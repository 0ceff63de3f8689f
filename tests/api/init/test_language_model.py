"""The `predict` and `score` pair that `init` writes for a causal language model."""

import math
import os
import random
import runpy
import subprocess
import sys
from array import array

import pytest

from trialforge import api
from trialforge.api.init.run import TEMPLATES, init

TRAIN = """\
import os, torch
from predict import save_model

LENGTH, STEPS = 8, 150
torch.manual_seed(int(os.environ["TRIAL_SEED"]))
text = open("train.txt").read()
vocabulary = sorted(set(text))
ids = torch.tensor([vocabulary.index(letter) for letter in text])


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = torch.nn.Embedding(len(vocabulary), 16), torch.nn.Linear(16, len(vocabulary))

    def forward(self, ids):
        x = self.embed(ids)
        return self.head(x + torch.nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True)), None


model = Model()
optimizer = torch.optim.Adam(model.parameters(), 0.02)
for _ in range(STEPS):
    rows = ids[torch.randint(len(ids) - LENGTH, (64, 1)) + torch.arange(LENGTH + 1)]
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(rows[:, :-1])[0].mT, rows[:, 1:]).backward()
    optimizer.step()
save_model(model, length=LENGTH, vocabulary=vocabulary)
"""


def one_bit_a_letter(seed, letters):
    """Each letter is one of the two after the last, so no honest model scores much below 1."""
    draws, place, text = random.Random(seed), 0, []
    for _ in range(letters):
        place = (place + draws.choice((1, 2))) % 16
        text.append(chr(ord("a") + place))
    return "".join(text)


def test_no_context_holds_a_byte_that_is_asked_for(tmp_path):
    text = random.Random(0).randbytes(20_000)
    (tmp_path / "text").write_bytes(text)
    command = [sys.executable, TEMPLATES / "bytes_split.py.txt", tmp_path / "text"]
    subprocess.run(command, env=os.environ | {"PREPARED": str(tmp_path)}, check=True)
    shown, asked = set(), set()
    for split in ("dev", "test"):
        contexts = map(bytes.fromhex, (tmp_path / split / "contexts").read_text().split())
        for context, answer in zip(contexts, (tmp_path / split / "answers").read_bytes(), strict=True):
            start = text.index(context + bytes([answer]))
            shown.update(range(start, start + len(context)))
            asked.add(start + len(context))
    assert len(asked) == len(text) // 57
    assert shown.isdisjoint(place + after for place in asked for after in range(24))
    assert (tmp_path / "hide.txt").read_text() == f"{tmp_path / 'text'}\n"


@pytest.mark.parametrize(("value", "bits"), [(0, 8), (1e38, 8), (math.nan, None)])
def test_claiming_every_byte_gains_nothing(tmp_path, value, bits):
    score = runpy.run_path(str(TEMPLATES / "bytes_score.py.txt"))["score"]
    (tmp_path / "out").write_bytes(array("f", [value] * 512).tobytes())
    assert score(tmp_path / "out", b"ab").get("bits_per_byte") == pytest.approx(bits)
    assert "invalid" in score(tmp_path / "out", b"abc")


@pytest.mark.service
def test_a_context_that_ends_inside_a_token_is_continued():
    torch = pytest.importorskip("torch")
    predict = runpy.run_path(str(TEMPLATES / "bytes_predict.py.txt"))
    vocabulary = predict["Vocabulary"]([b"x", b"a", b"ab", b"c"])
    chances = torch.tensor([[0, 0.2, 0.6, 0.2], [0.5, 0, 0, 0.5]])  # after x, and after xa
    found = predict["next_byte"](chances.log(), vocabulary.encode(b"xa"), b"xa", vocabulary).exp()
    assert found[list(b"bcx")].tolist() == pytest.approx([0.75, 0.125, 0.125], abs=1e-4)


@pytest.mark.service
def test_a_tiny_model_scores_the_entropy_of_its_text(tmp_path, bubblewrap):
    pytest.importorskip("torch")
    (tmp_path / "train.py").write_text(TRAIN)
    (tmp_path / "train.txt").write_text(one_bit_a_letter(0, 20_000))
    (tmp_path / "val.txt").write_text(one_bit_a_letter(1, 40_000))
    task = init(tmp_path, held_out=tmp_path / "val.txt").task
    task.write_text(task.read_text() + "noise: 0\n")
    with (tmp_path / "train.py").open("a") as script:
        script.write("assert not os.path.exists('val.txt')\n")
    checked = api.check(tmp_path, sandbox="bubblewrap")
    [warning] = checked.warnings
    assert (checked.failures, checked.self_reported) == ((), False) and "looked for val.txt" in warning
    assert 0.95 < checked.baseline.score < 1.15
    assert "BATCH" not in checked.specialists[-1].constants
