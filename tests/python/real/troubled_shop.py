"""A FastAPI service with faults planted in it.

One order in a hundred is slow for each of three reasons: 11 finds the executor busy, 22 collects a large
heap, and 33 finds its supplier slow. Order 999 of each thousand crashes, and every order leaks.
"""

import asyncio
import gc
import time
from concurrent.futures import ThreadPoolExecutor

from fastapi import FastAPI

app = FastAPI()
executor = ThreadPoolExecutor(1)
catalogue = [[number] for number in range(1_500_000)]
receipts = []
stuck = {}


async def supplier(number):
    await asyncio.sleep(0.06 if number % 100 == 33 else 0.001)
    return number


def price(number):
    return 2 * number


def share(total, parts):
    return total // parts


def remember(number):
    receipts.append(bytes(20_000) + b"%d" % number)


@app.get("/order/{number}")
async def order(number: int):
    if number % 100 == 11:
        executor.submit(time.sleep, 0.06)
    if number % 100 == 22:
        gc.collect()
    remember(number)
    quoted = await asyncio.create_task(supplier(number), name=f"supplier-{number}")
    total = await asyncio.get_running_loop().run_in_executor(executor, price, quoted)
    return share(total, 999 - number % 1000)


async def wait_for(other):
    await asyncio.sleep(0.01)
    await stuck[other]


@app.get("/plant")
async def plant():
    for name, other in [("stock", "ledger"), ("ledger", "stock")]:
        stuck[name] = asyncio.create_task(wait_for(other), name=name)
