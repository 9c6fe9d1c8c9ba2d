import time


def inner(ms: int) -> int:
    time.sleep((ms - 1) / 1000)
    return 2 * ms


def outer(ms: int) -> int:
    return inner(ms + 1) + 1


for nap in [0, 30, 0]:
    outer(nap)
