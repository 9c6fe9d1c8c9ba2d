"""For a free-threaded Python. Threads pass values to `take` while others change and free what those hold.

The arguments are the way, and how many calls each of the four threads makes.
"""

import asyncio
import dataclasses
import os
import re
import sys
import threading
import time

THREADS = 4


@dataclasses.dataclass
class Plain:
    item: object = None


class Slotted:
    __slots__ = ["item"]


def fresh(number):
    return [f"text {number}", {number: float(number)}, Plain((number, b"x" * (number % 300)))]


def take(value):
    return value


def change(shared, done):
    items, pairs, members, plain, opened, slotted, data, error = shared
    number = 0
    while not done.is_set():
        number += 1
        items.append(fresh(number))
        pairs["item"] = pairs[f"key {number}"] = plain.item = opened.item = slotted.item = fresh(number)
        members.add(f"member {number}")
        data += b"more" * 50
        error.args = (fresh(number),)
        if number % 40 == 0:
            for each in [items, pairs, members, data]:
                each.clear()
            opened.__dict__ = {"item": fresh(number)}


def together(work):
    threads = [threading.Thread(target=work, name=f"worker-{index}") for index in range(THREADS)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def values(calls):
    shared = [[], {}, set(), Plain(), Plain(), Slotted(), bytearray(), ValueError()]
    done = threading.Event()
    changer = threading.Thread(target=change, args=[shared, done])
    changer.start()
    together(lambda: [take(shared[number % len(shared)]) for number in range(calls)])
    done.set()
    changer.join()


def first_calls(calls):
    """Every thread comes to each new function at the same time."""
    functions, barrier = [], threading.Barrier(THREADS)
    for number in range(calls):
        exec(f"def take_{number}(): pass", globals())
        functions.append(globals()[f"take_{number}"])
    together(lambda: [(barrier.wait(), function()) for function in functions])


async def step(number):
    await asyncio.sleep(0)
    return take(number)


def loops(calls):
    async def main():
        for _ in range(calls // 50):
            await asyncio.gather(*map(step, range(50)))

    together(lambda: asyncio.run(main()))


def stuck(_):
    """One thread is in a single call to C code throughout. The main one must never have to wait for it."""
    threading.Thread(target=re.match, args=["(a+)+$", "a" * 60 + "b"], daemon=True).start()
    time.sleep(0.2)
    print("ready", os.getpid(), flush=True)
    while not os.path.exists("stop"):
        time.sleep(0.01)
    print("undisturbed", flush=True)
    os._exit(0)


globals()[sys.argv[1]](int(sys.argv[2]))
assert not sys._is_gil_enabled()
