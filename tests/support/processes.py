"""Finds the processes that a test started, by a number that only they have in their command lines."""

import secrets
import time

import psutil


def unique_sleep():
    """A command that ends by itself, should a guard be missing."""
    return f"sleep 100.{secrets.randbelow(10**12):012d}"


def running(command):
    processes = psutil.process_iter(["cmdline"])
    return [process for process in processes if process.info["cmdline"] == command.split()]


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
