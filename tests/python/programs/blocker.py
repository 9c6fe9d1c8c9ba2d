"""An event loop that one coroutine and one callback hold up, beside waits that do not."""

import asyncio
import sys
import threading
import time


def fetch():
    time.sleep(0.2)


def tidy():
    time.sleep(0.2)


def innocent():
    time.sleep(0.3)


async def main():
    threading.Thread(target=innocent).start()
    await asyncio.sleep(0.1)
    fetch()
    asyncio.get_running_loop().call_soon(tidy)
    await asyncio.to_thread(innocent)


if sys.argv[1:] == ["uvloop"]:
    __import__("uvloop").run(main())
else:
    asyncio.run(main())
