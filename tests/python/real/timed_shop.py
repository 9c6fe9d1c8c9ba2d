"""An endpoint of FastAPI's and one of Flask's, each of which sleeps twice."""

import asyncio
import time

from fastapi import FastAPI
from flask import Flask

asgi, wsgi = FastAPI(), Flask(__name__)


@asgi.get("/quote")
async def async_quote() -> str:
    await asyncio.sleep(0.05)
    await asyncio.sleep(0.05)
    return "tea"


@wsgi.get("/quote")
def quote() -> str:
    time.sleep(0.05)
    time.sleep(0.05)
    return "tea"
