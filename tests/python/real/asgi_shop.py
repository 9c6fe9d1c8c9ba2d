"""A Starlette application, which uses tasks and a pool of threads."""

import asyncio

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route


async def price(item: int) -> int:
    await asyncio.sleep(0)
    return item * item


def record(number: int, total: int) -> None:
    with open("ledger", "a") as ledger:
        print(number, total, file=ledger)


async def order(request: Request) -> JSONResponse:
    number = request.path_params["number"]
    prices = await asyncio.gather(*map(price, range(number % 7)))
    await run_in_threadpool(record, number, sum(prices))
    return JSONResponse({"thé": prices})


app = Starlette(routes=[Route("/order/{number:int}", order)])
