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
if "t" in sys.abiflags or hasattr(sys, "getobjects"):
    raise ImportError("tracetap does not support free-threaded or reference-tracing builds of Python")

from . import _native
from ._probe import Probe
from ._tracer import Error, Row, Summary, Tracer, attach, script

__all__ = ["Error", "Probe", "Row", "Summary", "Tracer", "attach", "script"]


def _backend_folder() -> str:
    """The wheel's package has its own stock backends. Among the command's parts they are shared."""
    package = os.path.dirname(os.path.abspath(__file__))
    own = os.path.join(package, "backends")
    return own if os.path.isdir(own) else os.path.normpath(os.path.join(package, "../../tracetap/priv"))


_native.install(os.fsencode(_backend_folder()))
