"""Accuracy, and how many of the cases marked `earlier`, which the first skills got right, are now wrong."""

import csv
import json
import os
from pathlib import Path

cases = list(csv.DictReader(Path(os.environ["TRIAL_DATA"]).read_text().splitlines()))
picks = Path(os.environ["TRIAL_ARTIFACTS"], "picks.txt").read_text().splitlines()
if len(picks) != len(cases):
    print(json.dumps({"invalid": f"There are {len(picks)} picks for {len(cases)} requests."}))
else:
    wrong = [case for case, pick in zip(cases, picks, strict=True) if pick != case["skill"]]
    regressions = sum(case["earlier"] == "yes" for case in wrong)
    parts = [pick == case["skill"] for case, pick in zip(cases, picks, strict=True)]
    print(json.dumps({"accuracy": 1 - len(wrong) / len(cases), "regressions": regressions, "parts": parts}))
