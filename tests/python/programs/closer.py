"""Closes every descriptor again and again, as a daemon does once, and opens files and sockets of its own.

It fails if a number is ever taken, closed or written to by anyone else. Its argument is how many rounds
it makes, or a file that says when to stop by coming to exist.
"""

import itertools
import os
import socket
import sys
import time


def work(number):
    end = time.process_time() + 0.002
    while time.process_time() < end:
        pass
    time.sleep(0.01)
    return number


def one_round(number):
    os.closerange(3, 4096)
    files = [os.open(f"mine-{place}", os.O_RDWR | os.O_CREAT | os.O_TRUNC) for place in range(8)]
    sockets = [end for _ in range(8) for end in socket.socketpair()]
    assert files + [end.fileno() for end in sockets] == list(range(3, 27))
    work(number)
    assert [os.fstat(file).st_size for file in files] == [0] * 8
    for end in sockets:
        end.sendall(b"mine")
    assert [end.recv(100) for end in sockets] == [b"mine"] * 16
    for end in sockets:
        end.close()


print(os.getpid(), flush=True)
until = sys.argv[1]
for number in range(int(until)) if until.isdigit() else itertools.count():
    if os.path.exists(until):
        break
    one_round(number)
print("intact")
