"""Calls a function with each kind of value, and then with so many long texts.

Given a file too, it says that it is done, and waits until the file has something in it.
"""

import random
import sys
import time
from pathlib import Path


def take(value):
    return value


for value in [None, True, 2.5, float("inf"), "té", b"tea\xff", (1,), (1, 2), {"a": [False]}, {1}]:
    take(value)
take("é" * 999)
take(b"a" * 999)

for number in range(int(sys.argv[1]) if sys.argv[1:] else 0):
    take(random.Random(number).randbytes(50).hex() * 10)

for name in sys.argv[2:]:
    Path("done").touch()
    while not (Path(name).exists() and Path(name).stat().st_size):
        time.sleep(0.05)
