"""Works or waits as the argument says until the file `stop` is there, and fails if it is disturbed."""

import ctypes
import errno
import os
import select
import signal
import sys
import threading
import time

libc = ctypes.CDLL(None, use_errno=True)
WAIT_MS = 60


def computing():
    """Its time goes to malloc, to the vector registers and to errno."""
    blocks = [bytes(size) for size in range(600, 90_000, 900)]
    assert sum(number * 0.5 for number in range(2000)) == 999_500 and len(b"".join(blocks)) == 4_515_000
    try:
        os.close(999)
    except OSError as error:
        assert error.errno == errno.EBADF


def loading():
    for name in ["libm.so.6", "libresolv.so.2", "libanl.so.1"]:
        libc.dlclose(ctypes.c_void_p(ctypes.CDLL(name)._handle))


def forking():
    if (child := os.fork()) == 0:
        loading()
        os._exit(7)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


def waiting(call):
    """C code does not try again after EINTR, as Python would."""

    def wait():
        start = time.monotonic()
        assert call() == 0, os.strerror(ctypes.get_errno())
        assert time.monotonic() - start >= WAIT_MS / 1000

    return wait


def epoll_for_ever():
    reader, writer = os.pipe()
    with select.epoll() as poller:
        poller.register(reader)
        threading.Timer(WAIT_MS / 1000, os.close, [writer]).start()
        found = libc.epoll_wait(poller.fileno(), ctypes.create_string_buffer(16), 1, -1)
    os.close(reader)
    return found - 1


def signalled():
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
    computing()


WAYS = {
    "computing": computing,
    "loading": loading,
    "forking": forking,
    "signalled": signalled,
    "poll": waiting(lambda: libc.poll(None, 0, WAIT_MS)),
    "nanosleep": waiting(lambda: libc.usleep(WAIT_MS * 1000)),
    "select": waiting(lambda: libc.select(0, None, None, None, (ctypes.c_long * 2)(0, WAIT_MS * 1000))),
    "epoll": waiting(epoll_for_ever),
    "lock": waiting(lambda: threading.Event().wait(WAIT_MS / 1000)),
}


def step(way):
    way()


def work(way):
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    print("ready", flush=True)
    while not os.path.exists("stop"):
        step(way)
    assert signal.pthread_sigmask(signal.SIG_BLOCK, []) == mask
    signal.setitimer(signal.ITIMER_REAL, 0)
    print("undisturbed")


name = sys.argv[1]
if name.startswith("thread-"):
    threading.Thread(target=work, args=[WAYS[name.removeprefix("thread-")]]).start()
else:
    work(WAYS[name])
