"""Attaches to unprepared Pythons. Each line is a case, a tab, and milliseconds."""

import os
import signal
import subprocess
import sys
import time

ROUNDS = 10
TRACETAP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "../tracetap")


def step():
    time.sleep(0.0002)


def serve():
    """Prints the longest that a step has taken, when it is interrupted."""
    longest = 0
    print(flush=True)
    try:
        while True:
            start = time.perf_counter()
            step()
            longest = max(longest, time.perf_counter() - start)
    except KeyboardInterrupt:
        print(longest * 1000)


def measure():
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with subprocess.Popen(
        [sys.executable, __file__, "serve"], stdout=subprocess.PIPE, text=True, env=environment
    ) as server:
        server.stdout.readline()
        start, tracer = (
            time.perf_counter(),
            ["-q", "--max-events", "1", "-t", "python:__main__:step:function-entry"],
        )
        subprocess.run([TRACETAP, "-p", str(server.pid), *tracer], check=True, stdout=subprocess.PIPE)
        print("until the first event is printed", (time.perf_counter() - start) * 1000, sep="\t")
        server.send_signal(signal.SIGINT)
        print("the longest pause", server.stdout.read().strip(), sep="\t")


signal.signal(signal.SIGINT, signal.default_int_handler)
if sys.argv[1:]:
    serve()
else:
    for _ in range(ROUNDS):
        measure()
