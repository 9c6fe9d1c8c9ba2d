"""Attaches while a greenlet is suspended, lets that raise, and prints the count of another that raises."""

import contextlib

import greenlet
import tracetap

first = greenlet.getcurrent()


def unseen():
    first.switch()
    raise KeyError


def seen():
    raise KeyError


suspended = greenlet.greenlet(unseen)
suspended.switch()
with tracetap.attach("python:__main__:seen:function-return | counter") as tracer:
    for call in (suspended.switch, seen):
        with contextlib.suppress(KeyError):
            call()
print([row.count for row in tracer.read()])
