"""Calls of every shape, and functions with the names in the arguments, for the tests of profiles."""

import asyncio
import contextlib
import sys


class Cat:
    def speak(self):
        return list(numbers())


class Dog:
    def speak(self):
        raise ValueError


def numbers():
    yield from range(3)


def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)


async def step():
    fib(3)
    await asyncio.sleep(0.001)


async def both():
    await asyncio.gather(step(), step())


def named():
    return sum(range(100_000))


Cat().speak()
with contextlib.suppress(ValueError):
    Dog().speak()
asyncio.run(both())
for name in sys.argv[1:]:
    named.__code__ = named.__code__.replace(co_name=name, co_qualname=name)
    named()
