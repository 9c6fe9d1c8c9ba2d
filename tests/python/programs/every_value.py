"""Puts the values of a seed through traced probes, and checks that none is changed. It prints what they were.

Its limits on processor time, memory and stack are far above what it needs, and below what work in
proportion to one of the huge values would take.
"""

import asyncio
import gc
import random
import resource
import sys
import threading
import zlib

import tracetap
from any_values import huge, small, touched

resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
# A free-threaded build reserves a gigabyte as it starts.
most_data = (3 if "t" in sys.abiflags else 1) << 30
resource.setrlimit(resource.RLIMIT_DATA, (most_data, most_data))
passed = tracetap.Probe("values", "passed", is_small=int, value=object)
checksum = 0


def take(value, *rest, **named):
    return value


class Dying:
    def __del__(self):
        offer(self, 1)


def state(value):
    """What the objects near a value refer to and take up. A dict or a UTF-8 made for one shows."""
    near = [value]
    for found in near:
        if len(near) < 200 and type(found).__name__ in ("list", "tuple", "Made"):
            near += gc.get_referents(found)[:10]
    sizes = [str.__sizeof__(found) for found in near if type(found) is str]
    return [id(found) for found in near], sizes


def offer(value, is_small):
    global checksum
    before = state(value) if is_small else None
    touched.clear()
    passed.fire(is_small, value)
    assert take(value, value, x=value) is value
    assert not touched, touched
    assert not is_small or state(value) == before
    checksum = zlib.crc32(type.__dict__["__name__"].__get__(type(value))[:20].encode(), checksum)


def offer_small(count):
    for _ in range(count):
        offer(small(chance), 1)


def deep(depth):
    return deep(depth - 1) if depth else offer(None, 1)


async def in_task():
    await asyncio.create_task(asyncio.to_thread(offer_small, 5), name="é" * 10**6)
    asyncio.current_task().set_name("x" * 10**6)
    offer_small(5)


chance = random.Random(int(sys.argv[1]))
offer_small(300)
for value in huge():
    offer(value, 0)
del value

Dying()
being_sorted = [2, 1]
being_sorted.sort(key=lambda number: offer(being_sorted, 1) or number)
sys.setrecursionlimit(200_000)
deep(100_000)
asyncio.run(in_task(), debug=False)

name = "f" * 10**7
take.__code__ = take.__code__.replace(co_qualname=name, co_filename=name)
exec("\n" * 50_000 + "x = 0\n" * 20_000 + "offer(0, 1)")

threading.stack_size(64 << 10)
thread = threading.Thread(
    target=lambda values: [offer(value, 1) for value in values], args=[[small(chance) for _ in range(50)]]
)
thread.start()
thread.join()
print("checksum", checksum)
