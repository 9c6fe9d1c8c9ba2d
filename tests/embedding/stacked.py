"""Calls `leaf` three times; with an argument, also in the child of a fork."""

import os
import sys


def leaf() -> None:
    pass


def branch() -> None:
    for _ in range(3):
        leaf()


branch()
if len(sys.argv) > 1:
    if os.fork() == 0:
        branch()
        sys.exit(0)
    sys.exit(os.wait()[1] != 0)
