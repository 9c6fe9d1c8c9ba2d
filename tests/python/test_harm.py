"""What attaching, forking and detaching must not do to the program, or to its other tools."""

import ast
import asyncio
import contextlib
import ctypes
import gc
import os
import pathlib
import subprocess
import sys
import tempfile
import threading
import unittest
import weakref

import tracetap
from support import IS_FREE_THREADED, MINOR, counting, leaf

LEAF = "python:support:leaf:function-entry"
EVERYTHING = "python::: | counter by=task"


def output_of(program):
    path = os.path.join(os.path.dirname(__file__), "programs", program)
    return subprocess.check_output([sys.executable, "-B", path], text=True, timeout=240)


class OurThreads(unittest.TestCase):
    def test_no_collection_and_none_of_the_program_s_code_runs_on_a_thread_of_ours(self):
        threads = set()

        class Callback:
            def __call__(self, *_):
                threads.add(threading.get_native_id())

            __eq__ = __call__

        self.addCleanup(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(1)
        gc.callbacks.append(Callback())
        self.addCleanup(gc.callbacks.pop)
        for pipeline in (EVERYTHING, "python:json.decoder::", "python:this::", "python:jsno::"):
            with contextlib.suppress(tracetap.Error):
                tracetap.attach(pipeline).detach()
        if IS_FREE_THREADED:
            gc.collect()
        self.assertEqual(threads, {threading.get_native_id()})
        self.assertTrue(gc.isenabled())

    def test_each_function_in_a_module_s_source_is_found_by_its_qualified_name(self):
        def names(node, start):
            for child in ast.iter_child_nodes(node):
                if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
                    yield start + child.name
                    yield from names(child, f"{start}{child.name}.<locals>.")
                else:
                    yield from names(
                        child, f"{start}{child.name}." if isinstance(child, ast.ClassDef) else start
                    )

        for module in ("_pyio", "pickletools", "xmlrpc.server", "smtplib"):
            source = pathlib.Path(os.path.dirname(os.__file__), module.replace(".", "/") + ".py").read_text()
            probes = [f"python:{module}:{name}:function-entry" for name in names(ast.parse(source), "")]
            self.assertEqual(tracetap.attach(",".join(probes[::-3][:30])).detach().warnings, [])
            self.assertNotIn(module, sys.modules)


class Forks(unittest.TestCase):
    def test_a_fork_that_python_is_not_told_of_leaves_the_child_able_to_run(self):
        self.assertEqual(output_of("forks_from_c.py"), "0\n" * 10)

    def test_a_signal_that_comes_while_a_child_is_being_attached_to_reaches_it(self):
        self.assertEqual(output_of("interrupted_child.py"), "noticed\n")

    def test_an_exec_or_an_exit_that_fails_ends_no_tracer(self):
        folder = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()))
        loaderless = pathlib.Path("/bin/true").read_bytes().replace(b"/ld-linux", b"/no-linux")
        for name, contents in {"text": b"true", "script": b"#! /nowhere -x\n", "elf": loaderless}.items():
            (folder / name).write_bytes(contents)
            (folder / name).chmod(0o755)
        attempts = [(folder / name, ["x"]) for name in ("text", "script", "elf", "absent", ".")]
        attempts += [("/bin/false", arguments) for arguments in ([], [1], ["\0"], ["x" * 2**22])]
        with counting(LEAF) as counts:
            for path, arguments in attempts:
                self.assertRaises((OSError, TypeError, ValueError), os.execv, path, arguments)
            self.assertRaises(ValueError, os.execve, "/bin/false", ["x"], {"a=b": "c"})
            self.assertRaises(TypeError, os._exit, None)
            leaf()
        self.assertEqual(counts.total(), 1)


class Leaving(unittest.TestCase):
    def test_no_hook_and_no_reference_stays(self):
        machinery = sys.modules["_frozen_importlib"]
        before = machinery._find_and_load, list(gc.callbacks)

        async def main():
            references = weakref.getweakrefcount(asyncio.current_task())
            with tracetap.attach(EVERYTHING):
                leaf()
            self.assertEqual(weakref.getweakrefcount(asyncio.current_task()), references)

        asyncio.run(main())
        self.assertEqual((machinery._find_and_load, gc.callbacks), before)

    def test_the_audit_hook_goes_and_comes_again(self):
        for _ in range(2):
            with counting("audit", "args.event") as counts:
                sys.audit("heard")
            self.assertEqual(counts["heard"], 1)
            audit = ctypes.pythonapi.PySys_Audit
            # A bad format is noticed only if the arguments are made for some hook.
            self.assertEqual(audit(b"unheard", b"?"), 0)

    def test_another_tool_s_wrapper_of_imports_is_left_alone(self):
        machinery, calls = sys.modules["_frozen_importlib"], []
        with counting("import-find-load-start"):
            ours = machinery._find_and_load
            theirs = machinery._find_and_load = lambda *given: calls.append(given) or ours(*given)
        with counting("import-find-load-start") as counts:
            self.assertRaises(ImportError, __import__, "absent")
        self.assertEqual((machinery._find_and_load, len(calls), counts.total()), (theirs, 1, 1))
        machinery._find_and_load = ours
        tracetap.attach(LEAF).detach()
        self.assertIs(machinery._find_and_load, ours.__self__)

    def test_a_collection_at_the_limit_of_recursion_raises_nothing(self):
        def recurse():
            _ = [[] for _ in ()], [], []
            recurse()

        errors = []
        self.addCleanup(setattr, sys, "unraisablehook", sys.unraisablehook)
        self.addCleanup(gc.set_threshold, *gc.get_threshold())
        sys.unraisablehook = errors.append
        # Unless the second is 0, a free-threaded build waits until its heap has grown.
        gc.set_threshold(1, 0 if IS_FREE_THREADED else 1000, 1000)
        with counting("gc-start") as counts:
            self.assertRaises(RecursionError, recurse)
        self.assertEqual((errors, counts.total() > 0), ([], True))

    if MINOR > 11:

        def tool(self, tool, callback):
            start = sys.monitoring.events.PY_START
            sys.monitoring.use_tool_id(tool, "other")
            self.addCleanup(sys.monitoring.free_tool_id, tool)
            self.addCleanup(sys.monitoring.set_events, tool, 0)
            sys.monitoring.register_callback(tool, start, callback)
            sys.monitoring.set_events(tool, start)

        def test_events_that_another_tool_has_disabled_stay_so_while_ours_come_back(self):
            def once():
                pass

            heard = []
            self.tool(1, lambda code, _: heard.append(code) or sys.monitoring.DISABLE)
            with counting(LEAF) as first:
                once()
                with counting(f"python:{__name__}:once:function-entry") as second:
                    once(), leaf(), once()
            once()
            self.assertEqual((first.total(), second.total()), (1, 2))
            # A free-threaded build can only restart all tools' events, and the other disables its own again.
            self.assertIn(heard.count(once.__code__), [1, 2, 3] if IS_FREE_THREADED else [1])

        def test_a_function_that_was_called_much_while_unwanted_is_seen_by_the_next_tracer(self):
            def often():
                pass

            with counting(LEAF):
                for _ in range(5000):
                    often()
                with counting(f"python:{__name__}:often:function-entry") as counts:
                    often(), often()
            self.assertEqual(counts.total(), 2)

        def test_the_next_owner_of_our_id_gets_the_events_that_we_had_disabled(self):
            def once():
                pass

            heard = []
            self.tool(1, lambda *_: None)
            with counting(LEAF):
                once()
            self.tool(4, lambda code, _: heard.append(code))
            once()
            self.assertIn(once.__code__, heard)
