"""Copies the default policy as the recipe, and the decisions that the simulation uses beside the scorer."""

import json
import os
import secrets
import shutil
from pathlib import Path

from trialforge import policy

prepared = Path(os.environ["PREPARED"])
for name in ("recipe", "dev", "test"):
    (prepared / name).mkdir()
shutil.copyfile(policy.BUILT_IN["widen"], prepared / "recipe/policy.py")

# A sandbox may not see trialforge, and an upgrade must not change a campaign's measurement.
core = shutil.copytree("evaluator", prepared / "evaluator", copy_function=shutil.copyfile) / "trialforge"
source = Path(policy.__file__).parent
for folder in (".", "config", "state", "stats"):
    (core / folder).mkdir(exist_ok=True)
    for module in (source / folder).glob("*.py"):
        shutil.copyfile(module, core / folder / module.name)

(prepared / "dev/family.json").write_text(json.dumps({"name": "dev", "size": 20}))
(prepared / "test/family.json").write_text(json.dumps({"name": secrets.token_hex(8), "size": 10**6}))
