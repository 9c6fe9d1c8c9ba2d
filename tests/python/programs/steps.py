"""Calls `f` with 0, 1, 2 and so on, in the steps that the arguments name.

A number is that many calls. `large` is one call with a long text, and `pour` calls steadily until the
next step may begin. After step N it prints `done N`, and waits for the file `go N` if there is another.
"""

import itertools
import os
import signal
import sys
import time

numbers = itertools.count()


def f(value):
    return value


def may_go_on(place):
    time.sleep(0.005)
    return os.path.exists(f"go {place}")


# As in a C program, a write to a closed socket would be the end.
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
print("pid", os.getpid(), flush=True)
for place, step in enumerate(sys.argv[1:], 1):
    if step == "large":
        f("x" * 4000)
    elif step == "pour":
        while not may_go_on(place):
            f(next(numbers))
    else:
        for _ in range(int(step)):
            f(next(numbers))
    print("done", place, flush=True)
    while place < len(sys.argv) - 1 and not may_go_on(place):
        pass
