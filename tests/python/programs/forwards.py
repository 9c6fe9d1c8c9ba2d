"""Forwards from within, to the URL in the argument, and forks meanwhile. Prints what is left behind."""

import contextlib
import os
import sys
import time
from pathlib import Path

import tracetap


def f(value):
    return value


def held():
    """The threads and the files, but for the core's own: its listener and its copies of backends stay."""
    while True:
        with contextlib.suppress(OSError):
            threads = [path.read_text().strip() for path in Path("/proc/self/task").glob("*/comm")]
            kept = [name for name in threads if name not in ("tracetap-listen", "tracetap-files")]
            return len(kept) + len(list(Path("/proc/self/fd").iterdir()))


def forward(calls, meanwhile=lambda: None):
    with tracetap.attach(
        f"python:__main__:f:function-return | forwarder to={sys.argv[1]} linger={sys.argv[2]}"
    ):
        meanwhile()
        for number in range(calls):
            f(number)


def fork():
    if os.fork() == 0:
        f("the child's")
        forward(3)
        os._exit(0)
    assert os.wait()[1] == 0


tracetap.attach("tick-1h").detach()
before = held()
forward(5, fork)
# A thread that has returned is listed for a moment more.
while held() > before:
    time.sleep(0.01)
print("nothing is left")
