"""Always the line whose descendants did best, whatever its own score, as in the Huxley-Gödel Machine."""


def choose(archive, random):
    def promise(line):
        wins = sum(gain is not None and gain > archive.noise for gain in line.gains)
        return random.betavariate(1 + wins, 1 + len(line.gains) - wins)

    line = max([archive.head, *archive.lines], key=promise)
    return {
        "parent": line.trial,
        "reason": f"The descendants of its line, {line.niche}, look the most promising.",
    }
