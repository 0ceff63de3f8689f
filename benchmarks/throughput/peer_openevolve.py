"""Runs in OpenEvolve's environment, as its launcher and as its evaluator. peers.py starts it.

Each of its workers asks the model and then evaluates, so its one setting for concurrency is the number of
slots. With more workers than slots, a pipe of tokens in the evaluator keeps the evaluations to the slots.
"""

import asyncio
import json
import os
import runpy
from pathlib import Path

TOKENS = Path(os.environ["HOME"], "tokens")


def evaluate(program_path):
    work = runpy.run_path(program_path)["work"]
    with TOKENS.open("r+b", buffering=0) as tokens:
        token = tokens.read(1)
        try:
            result = work()
        finally:
            tokens.write(token)
    with Path(os.environ["STAMPS"]).open("a") as stamps:
        stamps.write(json.dumps(result) + "\n")
    return {"combined_score": float(result["gain"])}


def main():
    from openevolve import OpenEvolve
    from openevolve.config import Config

    load = json.loads(os.environ["LOAD"])
    config = Config.from_dict(
        {
            "log_level": "WARNING",
            "checkpoint_interval": 10 * load["trials"],
            "llm": {"api_base": load["url"], "api_key": "none", "models": [{"name": "scripted"}]},
            "prompt": {"system_message": load["goal"]},
            "database": {"num_islands": load["slots"], "embedding_model": None},
            "evaluator": {"parallel_evaluations": load["proposals"], "cascade_evaluation": False},
        }
    )
    os.mkfifo(TOKENS)
    with TOKENS.open("r+b", buffering=0) as tokens:
        tokens.write(b"." * load["slots"])
        asyncio.run(OpenEvolve("program.py", __file__, config, "results").run(load["trials"]))


if __name__ == "__main__":
    main()
