"""The program that `make soak` traces. It obeys standard input as `soaked.erl` does."""

import asyncio
import gc
import os
import sys
import threading
import time
import types

churned = sys.modules["churned"] = types.ModuleType("churned")
resting = threading.Event()
threading.excepthook = lambda failure: (print(failure, flush=True), os._exit(1))


def counted(number):
    return number


def busy(number):
    try:
        if number % 10 == 0:
            raise ValueError({"number": number, "text": "x" * number})
        return churned.twice(number)
    except ValueError as error:
        return 2 * error.args[0]["number"]


def reload():
    exec(compile("def twice(number): return 2 * number", "churned.py", "exec"), vars(churned))


def check():
    assert sum(busy(number) for number in range(1, 101)) == 10100


async def check_in_tasks():
    async def task():
        await asyncio.sleep(0)
        check()

    await asyncio.gather(*(task() for _ in range(5)))


def in_threads(*works):
    threads = [threading.Thread(target=work) for work in works]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def load():
    due = 0
    while not resting.is_set():
        in_threads(check, lambda: asyncio.run(check_in_tasks()))
        if time.monotonic() > due:
            reload()
            due = time.monotonic() + 0.2


def share(calls):
    def part(first):
        return lambda: [counted(number) for number in range(first, calls, 4)]

    in_threads(*map(part, range(4)))


reload()
for line in sys.stdin:
    if line == "load\n":
        resting.clear()
        worker = threading.Thread(target=load, daemon=True)
        worker.start()
    elif line == "rest\n":
        resting.set()
        worker.join()
        gc.collect()
    else:
        share(int(line))
    print("done 0", flush=True)
