"""Work with known totals, for the ready scripts."""

import contextlib
import gc
import time


def nap(depth):
    if depth:
        nap(depth - 1)
    time.sleep(0.01)


def fail(number):
    if number:
        raise KeyError(number)


class Cache:
    def get(self):
        pass


class Remote:
    def get(self):
        pass


gc.disable()
for store in (Cache(), Cache(), Remote()):
    store.get()
for _ in range(5):
    nap(2)
for number in range(4):
    with contextlib.suppress(KeyError):
        fail(number)
for _ in range(7):
    gc.collect()
for _ in range(70):
    with open("ledger", "w") as ledger:
        ledger.write("tea")
