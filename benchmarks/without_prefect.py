"""`trialforge run` with its steps in plain threads: the same loop and lineage, where Prefect is not at hand.

python benchmarks/without_prefect.py golf --trials 100 --slots 4
"""

import argparse
import logging

from trialforge.cli.summaries import print_summary
from trialforge.flows.loop import conduct
from trialforge.flows.opening import open_campaign
from trialforge.flows.workers import in_thread
from trialforge.lineage.home import find_home
from trialforge.options import RunOptions
from trialforge.summary import summarize
from trialforge.taskfile import load_task


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task")
    for option in ("campaign", "trials", "time", "slots", "gpus", "sandbox", "seed"):
        parser.add_argument(f"--{option}")
    given = vars(parser.parse_args())
    logging.basicConfig(format="%(message)s")
    logging.getLogger("trialforge").setLevel(logging.INFO)
    task = load_task(given.pop("task"), find_home())
    options = RunOptions.checked(home=find_home(), **given)
    with open_campaign(task, options) as campaign:
        conduct(campaign, in_thread)
    print_summary(summarize(campaign.state, held=False))


if __name__ == "__main__":
    main()
