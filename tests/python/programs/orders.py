"""Makes so many orders, each of two calls, of which every fifth raises.

Then `fork` has a child make 7 more; and `wait` keeps making as many as the file `more` says.
"""

import contextlib
import os
import sys
import time
from pathlib import Path


def price(number):
    if number % 5 == 4:
        raise ValueError("out of stock")
    return number


def order(number):
    with contextlib.suppress(ValueError):
        price(number)


def orders(count):
    for number in range(count):
        order(number)


orders(int(sys.argv[1]))
if "fork" in sys.argv:
    if os.fork() == 0:
        orders(7)
        sys.exit()
    os.wait()
print("pid", os.getpid(), flush=True)
while "wait" in sys.argv:
    more = Path("more")
    if more.exists():
        orders(int(more.read_text() or 0))
    time.sleep(0.01)
