"""The report of a large made-up campaign against that of a small one: size, and time to write, open and use.

python -m benchmarks.report [TRIALS] [FOLDER_TO_KEEP_THE_PAGES_IN]
"""

import random
import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from playwright.sync_api import sync_playwright

from tests.support.lineages import Story
from trialforge.cli.report.page import render_page
from trialforge.records import Failure, Proposal

SMALL = 100
REPEATS = 5
SPECIALISTS = ("architecture", "optimizer", "data", "schedule", "tuner")
LABELS = ("crash", "train_budget_overrun", "size_blocked", "no_edit")
WORDS = Path(random.__file__).read_text().split()

# The time from an action until `done` holds and a frame has been drawn.
TIMED = """async ([action, done]) => {
    const start = performance.now(), frame = () => new Promise(requestAnimationFrame);
    const target = document.querySelector(action);
    if (target.matches("input")) { target.value = "the"; target.dispatchEvent(new Event("input")); }
    else target.click();
    do await frame(); while (!document.querySelector(done));
    await frame();
    return performance.now() - start;
}"""
WATCH_READY = """new MutationObserver(() => window.readyAt = performance.now())
    .observe(document, {subtree: true, attributeFilter: ["data-ready"]})"""


def made_up_state(trials):
    """Each trial has a 40-word hypothesis, a diff of about 3 kB and a log of about 3 kB."""
    rng, story = random.Random(0), Story((3.0, 3.01, 2.99), stage_seconds={"run": 60})

    def words(count):
        return " ".join(rng.choices(WORDS, k=count))

    for number in range(1, trials):
        recent = rng.randrange(max(0, number - 20), number)
        story.start(rng.choice(SPECIALISTS), **({"parent": recent} if rng.random() < 0.1 else {}))
        lines = "".join(f"{rng.choice(' +-')}{words(8)}\n" for _ in range(50))
        diff = f"diff --git a/train.py b/train.py\n--- a/train.py\n+++ b/train.py\n@@ -1,9 +1,9 @@\n{lines}"
        story.propose(number, Proposal(hypothesis=words(40), expected_change=-rng.random() / 20), diff)
        log = "".join(f"step {step} loss {rng.random():.5f} time {rng.random():.3f}\n" for step in range(100))
        measured = {"log_tail": log, "stage_seconds": {"run": 60}, "metrics": {"run_seconds": 60}}
        if rng.random() < 0.25:
            failure = Failure(label=rng.choice(LABELS), feedback=words(30))
            story.measure(number, failure=failure, **measured)
            story.decide(number, "failed", failure)
        else:
            kept = rng.random() < 0.7 / number**0.5
            change = -rng.random() / 50 if kept else rng.expovariate(20) - 0.005
            story.measure(number, score=story.state.head.score + change, **measured)
            story.decide(number, "keep" if kept else "discard")
    return story.state


def in_browser(browser, path):
    page = browser.new_page()
    page.add_init_script(WATCH_READY)
    page.goto(path.as_uri())
    page.wait_for_selector("body[data-ready]")
    found = {
        "first paint, ms": page.evaluate(
            "performance.getEntriesByName('first-contentful-paint')[0].startTime"
        ),
        "everything drawn, ms": page.evaluate("readyAt"),
        "elements in the page": page.evaluate("document.querySelectorAll('*').length"),
        "search the table, ms": page.evaluate(TIMED, ["#find", "#table"]),
        "open the first trial, ms": page.evaluate(TIMED, ["#tree .chip", "dialog[open]"]),
    }
    page.close()
    return found


def write(trials, path):
    state = made_up_state(trials)
    start = time.process_time()
    path.write_text(render_page(state, held=False), encoding="utf-8")
    return {"write, s of CPU": time.process_time() - start, "page, MB": path.stat().st_size / 1e6}


def main(trials="10000", keep_in=None):
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        paths = [Path(keep_in or scratch).resolve() / name for name in ("small.html", "large.html")]
        small, large = write(SMALL, paths[0]), write(int(trials), paths[1])
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        # In turns, so that a busy machine slows both alike.
        rounds = [[in_browser(browser, path) for path in paths] for _ in range(REPEATS)]
    for found, visits in zip((small, large), zip(*rounds, strict=True), strict=True):
        found |= {name: median(visit[name] for visit in visits) for name in visits[0]}
    print(f"{'trials':<26}{SMALL:>10}{trials:>10}{int(trials) / SMALL:>9.1f}x")
    for name in small:
        print(f"{name:<26}{small[name]:>10.4g}{large[name]:>10.4g}{large[name] / small[name]:>9.1f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
