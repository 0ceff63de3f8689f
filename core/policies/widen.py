"""The head while it improves. On a plateau, the line whose descendants promise most, or a crossover."""

from random import Random

from trialforge.policy import Archive, Line

PATIENCE = 8  # scored proposals without a keep that make a plateau
CLEAR = 1.0  # a descendant wins by gaining this many times the noise over its parent
DOUBT = 2.0  # losses that a line other than the head's starts with
CROSSOVER = 0.1  # the share of a plateau's trials that combine two lines


def choose(archive: Archive, random: Random) -> dict[str, object]:
    head = archive.head

    def promise(line: Line) -> float:
        """Thompson sampling of the chance that its next descendant wins."""
        scored = [gain for gain in line.gains if gain is not None]
        won = sum(gain > CLEAR * archive.noise for gain in scored)
        return random.betavariate(1 + won, (1 if line is head else DOUBT) + len(scored) - won)

    if archive.stalled < PATIENCE or not archive.lines:
        return {"parent": head.trial, "reason": "On the head."}
    plateau = f"No keep in {archive.stalled} trials"
    if random.random() < CROSSOVER:
        first, second = random.sample([head, *archive.lines[:2]], 2)
        reason = f"{plateau}, so it turns to the line of {first.niche}."
        return {"parent": first.trial, "mate": second.trial, "reason": reason}
    line = max([head, *archive.lines], key=promise)
    return {"parent": line.trial, "reason": f"{plateau}, and the line of {line.niche} promises most."}
