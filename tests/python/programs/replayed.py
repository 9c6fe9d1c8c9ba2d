"""Calls of many kinds, on two threads, to be recorded and replayed."""

import contextlib
import threading


class Shop:
    def order(self, item):
        return item["name"], b"\xff", None, 1.5


def down(levels):
    return levels and 1 + down(levels - 1)


def fail():
    raise KeyError("gone")


def work():
    for levels in range(12):
        down(levels)
    with contextlib.suppress(KeyError):
        fail()
    Shop().order({"name": "té\n", "sizes": [1, 2, (3,)], 4: True})


work()
thread = threading.Thread(target=work)
thread.start()
thread.join()
