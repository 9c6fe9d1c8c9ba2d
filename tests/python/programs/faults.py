"""Meets the fault that the argument names while it calls `work`, and prints how many calls it made."""

import itertools
import os
import sys
import threading
import time


def work(number):
    return number


def step_the_clock():
    """It runs under faketime, which reads the variable at each call."""
    days = []
    for offset in ["+0", "+400d", "-400d"]:
        os.environ["FAKETIME"] = offset
        days.append(time.time() // 86400)
        for number in range(1000):
            work(number)
    assert days[1] - days[2] >= 799
    return 3000


def fork_while_threads_write():
    enough, totals = threading.Event(), []

    def fire():
        totals.append(next(number for number in itertools.count(1) if work(number) and enough.is_set()))

    threads = [threading.Thread(target=fire) for _ in range(2)]
    for thread in threads:
        thread.start()
    for _ in range(20):
        if (child := os.fork()) == 0:
            # An orderly end, which runs every handler and flushes every buffer.
            sys.exit(work(7))
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    enough.set()
    for thread in threads:
        thread.join()
    return sum(totals)


def exit_while_threads_write():
    busy = threading.Event()

    def fire():
        for number in itertools.count():
            if work(number) == 5000:
                busy.set()

    threading.Thread(target=fire, daemon=True).start()
    busy.wait()
    sys.exit(7)


print("calls", globals()[sys.argv[1]]())
