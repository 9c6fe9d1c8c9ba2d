"""Times a call under each tracer, round by round. Each line is a case, a tab, and nanoseconds a call."""

import contextlib
import cProfile
import ctypes
import itertools
import os
import sys
import tempfile
import time

import tracetap
import viztracer

CALLS = 20_000
ROUNDS = 40
PROBES = "python:__main__:work:function-*"
# Where a built-in function keeps what a call from C goes to.
VECTORCALL = 48

floor = ctypes.CDLL(os.path.join(os.path.dirname(os.path.abspath(__file__)), "python_floor.so"))


def work(number):
    return number


def run():
    start = time.perf_counter_ns()
    for number in itertools.repeat(1, CALLS):
        work(number)
    return (time.perf_counter_ns() - start) / CALLS


@contextlib.contextmanager
def empty_profile_hook():
    ctypes.pythonapi.PyEval_SetProfile(floor.profile, None)
    yield
    sys.setprofile(None)


@contextlib.contextmanager
def empty_monitor():
    """It is called as directly as tracetap's hook is."""
    ctypes.pythonapi.PyCMethod_New.restype = ctypes.py_object
    hook = ctypes.pythonapi.PyCMethod_New(floor.definition, None, None, None)
    ctypes.c_void_p.from_address(id(hook) + VECTORCALL).value = ctypes.cast(
        floor.monitor, ctypes.c_void_p
    ).value
    monitoring, events = sys.monitoring, sys.monitoring.events
    monitoring.use_tool_id(0, "floor")
    monitoring.register_callback(0, events.PY_START, hook)
    monitoring.register_callback(0, events.PY_RETURN, hook)
    monitoring.set_events(0, events.PY_START | events.PY_RETURN)
    yield
    monitoring.set_events(0, 0)
    monitoring.free_tool_id(0)


@contextlib.contextmanager
def traced(pipeline, events=4 * CALLS, **settings):
    """A case that lost events would seem cheaper than it is."""
    with tracetap.attach(pipeline, max_overhead=100, **settings) as tracer:
        yield
    summary = tracer.summary()
    assert (summary.offered, summary.dropped) == (events, 0), summary


@contextlib.contextmanager
def to_file(options):
    with (
        tempfile.TemporaryDirectory() as folder,
        traced(f'{PROBES} | file path="{folder}/calls.tap" {options}'),
    ):
        yield


@contextlib.contextmanager
def viztraced(**options):
    """Only into its buffer: writing that out, which it does afterwards, is not counted."""
    tracer = viztracer.VizTracer(tracer_entries=4 * CALLS, verbose=0, register_global=False, **options)
    tracer.start()
    yield
    tracer.stop()
    tracer.clear()


CASES = {
    "untraced": contextlib.nullcontext,
    "floor": empty_monitor if sys.version_info >= (3, 12) else empty_profile_hook,
    "counter": lambda: traced(f"{PROBES} | counter"),
    "counter, -x noplan": lambda: traced(f"{PROBES} | counter", noplan=True),
    "another function's counter": lambda: traced("python:json:loads:function-* | counter", events=0),
    "file args=none": lambda: to_file("args=none"),
    "file": lambda: to_file(""),
    "cProfile": cProfile.Profile,
    "viztracer": viztraced,
    "viztracer, with arguments and values": lambda: viztraced(log_func_args=True, log_func_retval=True),
}

for _ in range(ROUNDS):
    for name, case in CASES.items():
        with case():
            # The first run lets the interpreter specialize the code for these hooks.
            run()
            nanoseconds = run()
        print(name, nanoseconds, sep="\t")
