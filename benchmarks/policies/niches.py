"""The best recipe of any niche, each as likely as the next, as in MAP-Elites."""


def choose(archive, random):
    line = random.choice([archive.head, *archive.lines])
    return {"parent": line.trial, "reason": f"The best of its niche, {line.niche}."}
