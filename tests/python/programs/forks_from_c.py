"""Forks as uWSGI's master does: in C, after holding the interpreter lock for a while, without telling Python.

Meanwhile a tracer's time runs out, so a thread of tracetap's is waiting for the lock.
"""

import ctypes
import functools
import operator
import os

import tracetap

libc = ctypes.PyDLL(None)
for _ in range(10):
    with tracetap.attach("python:__main__::function-entry | counter", duration=0.02):
        # No Python code runs between these two, so the lock is not given up.
        _, child = map(operator.call, [functools.partial(libc.usleep, 80_000), libc.fork])
        if child == 0:
            sum(1 for _ in range(1000))
            libc._exit(0)
    print(os.waitpid(child, 0)[1])
