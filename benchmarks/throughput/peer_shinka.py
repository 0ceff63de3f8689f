"""Runs in ShinkaEvolve's environment, as its launcher and, given arguments, as its evaluator. peers.py starts it.

The evaluator writes ShinkaEvolve's result files itself, since importing its wrapper would cost each slot seconds.
"""

import json
import os
import sys
from pathlib import Path


def evaluate(program, results):
    exec(program.read_text(), names := {})
    result = names["work"]()
    with Path(os.environ["STAMPS"]).open("a") as stamps:
        stamps.write(json.dumps(result) + "\n")
    results.mkdir(parents=True, exist_ok=True)
    (results / "metrics.json").write_text(json.dumps({"combined_score": result["gain"]}))
    (results / "correct.json").write_text(json.dumps({"correct": True, "error": None}))


def main():
    from shinka.core import EvolutionConfig, ShinkaEvolveRunner
    from shinka.database import DatabaseConfig
    from shinka.launch import LocalJobConfig

    load = json.loads(os.environ["LOAD"])
    evolution = EvolutionConfig(
        task_sys_msg=load["goal"],
        init_program_path="program.py",
        results_dir="results",
        num_generations=load["trials"] + 1,  # the first is the program as given
        llm_models=[f"local/scripted@{load['url']}"],
        llm_dynamic_selection=None,
        patch_types=["diff"],
        patch_type_probs=[1.0],
        embedding_model=None,
        meta_rec_interval=None,
        enable_controlled_oversubscription=True,
        proposal_target_mode="fixed",
        proposal_buffer_max=load["proposals"] - load["slots"],
    )
    # It cuts its concurrency to the machine's cores, which work that sleeps does not need.
    os.cpu_count = lambda: 64
    ShinkaEvolveRunner(
        evolution,
        LocalJobConfig(eval_program_path=__file__),
        DatabaseConfig(),
        verbose=False,
        max_evaluation_jobs=load["slots"],
        max_proposal_jobs=load["proposals"],
    ).run()


if __name__ == "__main__":
    if options := dict(zip(sys.argv[1::2], map(Path, sys.argv[2::2]), strict=True)):
        evaluate(options["--program_path"], options["--results_dir"])
    else:
        main()
