"""Calls `serve` for ever, in the way that the argument names."""

import asyncio
import os
import sys
import threading
import time


def serve(request):
    return request


def loop():
    print("pid", os.getpid(), flush=True)
    while True:
        serve("tea")
        time.sleep(0.002)


async def idle():
    asyncio.get_running_loop().call_soon(lambda: print("pid", os.getpid(), flush=True))
    await asyncio.Event().wait()


match sys.argv[1]:
    case "main":
        loop()
    case "thread":
        threading.Thread(target=loop).start()
        threading.Event().wait()
    case "idle":
        asyncio.run(idle())
    case "forked":
        if os.fork() == 0:
            loop()
        os.wait()
