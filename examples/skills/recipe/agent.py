"""Picks the skill whose description shares the most words with each request. Put your own agent here."""

import os
import re
from pathlib import Path


def words(text: str) -> set[str]:
    return set(re.findall(r"[a-z]{4,}", text.lower()))


skills = {
    path.stem: words(path.read_text()) for path in sorted(Path(os.environ["TRIAL_ARTIFACTS"]).glob("*/*.md"))
}
picks = []
for request in map(words, Path(os.environ["TRIAL_DATA"]).read_text().splitlines()):
    overlap, name = max((len(request & known), name) for name, known in skills.items())
    picks.append(name if overlap else "none")
Path(os.environ["TRIAL_OUTPUT"], "picks.txt").write_text("\n".join(picks))
