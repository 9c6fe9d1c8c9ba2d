"""The cost that the limit on overhead reports, as a multiple of the time that tracing has really added.

Each case runs until a limit of 15% stops it.
"""

import re
import statistics
import sys
import time

import tracetap


def traced(value: int) -> int:
    return value


def idle() -> None:
    pass


def batch() -> int:
    start = time.thread_time_ns()
    for number in range(200_000):
        traced(number)
    return time.thread_time_ns() - start


def ratio(pipeline: str) -> float:
    untraced = statistics.median(batch() for _ in range(9))
    added, deadline = 0.0, time.monotonic() + 5
    with tracetap.attach(pipeline, max_overhead=15) as tracer:
        while tracer.summary().stopped is None and time.monotonic() < deadline:
            added += batch() - untraced
    reported = re.search(r"took (\d+)%", " ".join(tracer.summary().warnings))
    return int(reported[1]) * 1e7 / max(added, 1) if reported else 0.0


CASES = {
    "a call that is only counted": "python:__main__:traced:function-* | counter",
    "a call": "python:__main__:traced:function-* | counter by=task",
}
if sys.version_info < (3, 12):
    CASES["another function's call"] = "python:__main__:idle:function-entry | counter"

for _ in range(7):
    for name, probes in CASES.items():
        print(f"{name}\t{ratio(probes)}")
