"""Trace this program from inside, declare probes in it, or let the `tracetap` command attach to it.

    with tracetap.attach("python:json*::function-entry | counter") as tracer:
        work()
        rows = tracer.read()

Importing the package is enough for `tracetap -p PID`. It imports nothing that Python has not loaded by
then, so a traced program finds its own modules as it would untraced.
"""

import os
import sys

if not (3, 11) <= sys.version_info < (3, 16) or sys.implementation.name != "cpython":
    raise ImportError("tracetap needs CPython 3.11 to 3.15")
if "t" in sys.abiflags and sys.version_info[:2] != (3, 14):
    raise ImportError("tracetap supports a free-threaded Python only in version 3.14")
if hasattr(sys, "getobjects"):
    raise ImportError("tracetap does not support reference-tracing builds of Python")

from . import _native
from ._probe import Probe
from ._tracer import Error, Row, Summary, Tracer, attach, script

__all__ = ["Error", "Probe", "Row", "Summary", "Tracer", "attach", "script"]


def _backend_folder() -> str:
    """The command's stock backends: beside this package among its parts, or in the prefix above it."""
    above = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
    folder = os.path.join(os.path.dirname(above), "tracetap/priv")
    while not os.path.isdir(folder) and above != "/":
        folder, above = os.path.join(above, "lib/tracetap/tracetap/priv"), os.path.dirname(above)
    return folder


_native.install(os.fsencode(_backend_folder()))
