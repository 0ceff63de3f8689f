"""The vocabulary of trialforge, its task file, its state and its decisions."""

from trialforge import released_paths

released_paths.install()
