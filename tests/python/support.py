"""What the suites share. Each runs on every version of Python, and traces itself."""

import contextlib
import signal
import sys
from collections import Counter

import tracetap

MINOR = sys.version_info.minor
IS_FREE_THREADED = "t" in sys.abiflags

# A suite that was started in the background would ignore this signal, and so would the programs that it runs.
signal.signal(signal.SIGINT, signal.default_int_handler)


@contextlib.contextmanager
def counting(probes, by="probe", **settings):
    """Yields a Counter that is filled as the block ends. A key of one part is not in a tuple."""
    counts = Counter()
    with tracetap.attach(f"{probes} | counter by={by}", max_overhead="off", **settings) as tracer:
        yield counts
    counts.update(_by_key(tracer))


@contextlib.contextmanager
def scripting(program):
    """The same for the rows of a D program's aggregations, which it does not print."""
    counts = Counter()
    text = (program + " END { trunc(@, 0); }").replace("\\", "\\\\").replace('"', '\\"')
    with tracetap.attach(f'| script text="{text}"', max_overhead="off", quiet=True, zdefs=True) as tracer:
        yield counts
        counts.update(_by_key(tracer))


def _by_key(tracer):
    summary = tracer.summary()
    assert (summary.dropped, summary.errors) == (0, 0), summary
    keys = ((tuple(row.key.values()), row.count) for row in tracer.read())
    return {key[0] if len(key) == 1 else key: count for key, count in keys}


def line_of(function, offset=0):
    return function.__code__.co_firstlineno + offset


def leaf(value=None):
    return value
