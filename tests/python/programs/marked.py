"""Calls, a collection, an import, an exception, and a function whose name is the file `text`."""

import contextlib
import gc
import pathlib


def inner():
    pass


def outer():
    for _ in range(3):
        inner()


def fail():
    raise ValueError


def named():
    import colorsys  # noqa: F401

    gc.collect()


text = pathlib.Path("text").read_text(encoding="utf-8")
named.__code__ = named.__code__.replace(co_name=text, co_qualname=text)
outer()
named()
with contextlib.suppress(ValueError):
    fail()
