"""Times a coroutine that waits twice, round by round. Each line is a case, a tab, and nanoseconds a call."""

import asyncio
import contextlib
import time

import tracetap
import yappi

CALLS = 2000
ROUNDS = 30


async def handle():
    await asyncio.sleep(0)
    await asyncio.sleep(0)


async def client():
    for _ in range(CALLS // 10):
        await handle()


async def run():
    start = time.perf_counter_ns()
    await asyncio.gather(*(client() for _ in range(10)))
    return (time.perf_counter_ns() - start) / CALLS


@contextlib.contextmanager
def latency():
    with tracetap.script("latency", "__main__:handle", max_overhead=100) as tracer:
        yield
        assert tracer.summary().offered == 2 * CALLS


@contextlib.contextmanager
def profiled():
    yappi.set_clock_type("wall")
    with yappi.run(builtins=False):
        yield
    yappi.clear_stats()


for _ in range(ROUNDS):
    for name, case in {"untraced": contextlib.nullcontext, "-s latency": latency, "yappi": profiled}.items():
        with case():
            asyncio.run(run())
            nanoseconds = asyncio.run(run())
        print(name, nanoseconds, sep="\t")
