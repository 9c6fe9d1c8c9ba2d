"""Trace this program from inside, declare probes in it, or let the `tracetap` command attach to it.

    with tracetap.attach("python:json*::function-entry | counter") as tracer:
        work()
        rows = tracer.read()

Importing the package is enough for `tracetap -p PID`. It imports nothing that Python has not loaded by
then, so a traced program finds its own modules as it would untraced.
"""

import sys

if not (3, 11) <= sys.version_info < (3, 15) or sys.implementation.name != "cpython":
    raise ImportError("tracetap needs CPython 3.11 to 3.14")
if "t" in sys.abiflags or hasattr(sys, "getobjects"):
    raise ImportError("tracetap does not support free-threaded or reference-tracing builds of Python")

from . import _install
from ._probe import Probe
from ._tracer import Error, Row, Summary, Tracer, attach, script

__all__ = ["Error", "Probe", "Row", "Summary", "Tracer", "attach", "script"]

_install.install()
