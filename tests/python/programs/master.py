"""An unprepared master. It has a worker from the start, and makes more when `go` is there."""

import os
import subprocess
import sys
import time


def handle():
    pass


def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.005)


def worker(calls, start="go"):
    if os.fork() == 0:
        wait_for(start)
        for _ in range(calls):
            handle()
        os._exit(0)


if sys.argv[1:]:
    # It cannot know when it has been found, so it goes on until the test has seen that.
    while not os.path.exists("found"):
        time.sleep(0.005)
        sys.audit("started anew")
    sys.exit()
worker(7)
print("ready", flush=True)
os.wait()
for _ in range(10):
    worker(10)
    os.wait()
subprocess.run([sys.executable, __file__, "anew"], check=True)
