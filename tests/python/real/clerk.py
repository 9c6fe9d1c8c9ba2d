"""A daemon, by the library `python-daemon`: it forks twice, and closes every descriptor.

Its argument is its pid file. Once there is a file `begin` it keeps some ledgers and writes `done`.
SIGTERM ends it.
"""

import json
import os
import socket
import sys
import time
from pathlib import Path

from daemon import DaemonContext
from daemon.pidfile import PIDLockFile


def keep_ledgers() -> None:
    ledgers = [Path(f"ledger-{number}").open("w") for number in range(16)]  # noqa: SIM115
    sender, receiver = socket.socketpair()
    for number in range(2000):
        sender.sendall(json.dumps({"thé": number}).encode())
        print(json.loads(receiver.recv(4096)), file=ledgers[number % len(ledgers)], flush=True)
        time.sleep(0.0005)


with DaemonContext(working_directory=os.getcwd(), pidfile=PIDLockFile(sys.argv[1]), detach_process=True):
    while not Path("begin").exists():
        time.sleep(0.01)
    keep_ledgers()
    Path("done").touch()
    while True:
        time.sleep(1)
