"""Runs modules of Python's own test suite, and prints each test's result.

    suite.py FOLDER [--cprofile] MODULE...

FOLDER holds the modules. With --cprofile it prints instead cProfile's count of the calls of each Python
function; and without, it audits `suite.mark` with 1 and 0 where the profiler would start and stop.
"""

import cProfile
import gc
import importlib.util
import json
import os
import sys
import unittest


def load(folder, name):
    spec = importlib.util.spec_from_file_location(name, os.path.join(folder, name + ".py"))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return unittest.defaultTestLoader.loadTestsFromModule(module)


def count_by_cprofile(tests):
    profile, result = cProfile.Profile(), unittest.TestResult()
    profile.enable()
    tests.run(result)
    profile.disable()
    for entry in profile.getstats():
        if not isinstance(entry.code, str):
            print(
                json.dumps(
                    {"called": f"{entry.code.co_filename} {entry.code.co_qualname}", "count": entry.callcount}
                )
            )


def report(tests):
    result = unittest.TestResult()
    sys.audit("suite.mark", 1)
    tests.run(result)
    sys.audit("suite.mark", 0)
    print("ran", result.testsRun)
    for outcome in ("failures", "errors", "skipped"):
        print(outcome, sorted(test.id() for test, _ in getattr(result, outcome)))


folder, *names = sys.argv[1:]
run = count_by_cprofile if names[0] == "--cprofile" and names.pop(0) else report
tests = unittest.TestSuite(load(folder, name) for name in names)
# Otherwise what the imports left would be finalized at a moment that depends on who is watching.
gc.collect()
run(tests)
