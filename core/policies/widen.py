"""The head while it improves. On a plateau, the line whose descendants promise most, or a crossover."""

PATIENCE = 8
CLEAR = 1.0
DOUBT = 2.0
CROSSOVER = 0.1
STAY = 2.0


def choose(archive, random):
    head = archive.head

    def scored(line):
        return [gain for gain in line.gains if gain is not None]

    def wins(line):
        return [gain for gain in scored(line) if gain > CLEAR * archive.noise]

    def pace(line):
        return sum(wins(line)) / (len(scored(line)) + DOUBT)

    def promise(line):
        """Thompson sampling of the chance that the next descendant beats its parent."""
        won = len(wins(line))
        return random.betavariate(1 + won, (1 if line is head else DOUBT) + len(scored(line)) - won)

    fast = max(archive.lines, key=pace, default=None)
    if (
        fast
        and len(wins(fast)) > 0
        and pace(fast) > STAY * max(pace(head), archive.noise / 2)
        and random.random() < 0.85
    ):
        return {"parent": fast.trial, "reason": "x"}
    if archive.stalled < PATIENCE or not archive.lines:
        return {"parent": head.trial, "reason": "On the head."}
    plateau = f"No keep in {archive.stalled} trials"
    if random.random() < CROSSOVER:
        first, second = random.sample([head, *archive.lines[:2]], 2)
        reason = f"{plateau}, so it combines two strong lines: {first.niche} and {second.niche}."
        return {"parent": first.trial, "mate": second.trial, "reason": reason}

    line = max([head, *archive.lines], key=promise)
    return {"parent": line.trial, "reason": f"{plateau}, so it builds on the line of {line.niche}."}
