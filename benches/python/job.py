"""Times a whole job under each tool, round by round. Each line is a case, a tab, and milliseconds."""

import argparse
import ast
import contextlib
import cProfile
import inspect
import time

import tracetap
import viztracer

ROUNDS = 7
SOURCE = inspect.getsource(argparse)
CALLS = "python:::function-entry"


def job():
    """It reads a module of the standard library and writes it again, which is nearly all calls."""
    return [ast.unparse(ast.parse(SOURCE)) for _ in range(3)]


@contextlib.contextmanager
def traced(pipeline):
    with tracetap.attach(pipeline, max_overhead=100) as tracer:
        yield
    summary = tracer.summary()
    assert summary.offered > 0 and summary.dropped == 0, summary


@contextlib.contextmanager
def viztraced():
    """Only into its buffer: writing that out, which it does afterwards, is not counted."""
    tracer = viztracer.VizTracer(verbose=0, register_global=False, ignore_c_function=True)
    tracer.start()
    yield
    tracer.stop()
    tracer.clear()


CASES = {
    "untraced": contextlib.nullcontext,
    "counting": lambda: traced(f"{CALLS} | counter"),
    "counting: cProfile": lambda: cProfile.Profile(builtins=False),
    "sampling": lambda: traced(f"{CALLS} | sampler every=1000 stack=true | counter by=stack"),
    "profiling": lambda: traced("profile-997 | counter by=stack"),
    "recording": lambda: traced("python:::function-* | file path=program.tap overwrite=true args=none"),
    "recording: viztracer": viztraced,
}

expected = job()
for _ in range(ROUNDS):
    for name, case in CASES.items():
        with case():
            start = time.perf_counter()
            result = job()
            seconds = time.perf_counter() - start
        assert result == expected
        print(name, seconds * 1000, sep="\t")
