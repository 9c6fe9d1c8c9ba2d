"""Entries, returns and lines."""

import _thread
import asyncio
import contextlib
import ctypes
import itertools
import sys
import threading
import unittest

import support
import tracetap
from support import MINOR, counting, leaf, line_of, scripting

LEAF = "python:support:leaf:function-entry"


def fail():
    raise KeyError("gone")


def relay():
    fail()


def numbers():
    yield 1
    yield 2


def descend(levels):
    return descend(levels - 1) if levels else leaf()


def loop():
    total = 0
    for step in range(3):
        total += step
    return total


class First:
    def method(self):
        pass


class Second:
    def method(self):
        pass


class Calls(unittest.TestCase):
    def test_each_call_is_counted_once_by_each_tracer(self):
        with counting(LEAF) as first:
            leaf()
            with counting("python:support:leaf:function-*", "args.function") as second:
                for _ in range(1000):
                    leaf()
            leaf()
        leaf()
        self.assertEqual((first, second), ({LEAF: 1002}, {"leaf": 2000}))

    def test_counting_in_the_hook_gives_what_firing_would(self):
        with (
            counting("python:test_calls::") as planned,
            counting("python:test_calls::", noplan=True) as fired,
        ):
            with counting("python:test_calls:loop:", "task"):
                loop()
            loop()
            list(numbers())
        self.assertEqual(planned["python:test_calls:loop:function-return"], 2)
        calls = [
            {probe: n for probe, n in counts.items() if ".test_counting" not in probe}
            for counts in (planned, fired)
        ]
        self.assertEqual(*calls)

    def test_a_later_tracer_gets_a_function_that_an_earlier_one_did_not_want(self):
        with counting(LEAF):
            loop()
            with counting("python:test_*:lo?p:function-entry") as counts:
                loop()
        self.assertEqual(counts, {"python:test_calls:loop:function-entry": 1})

    def test_the_arguments_are_those_of_dtrace(self):
        with counting("python:support:leaf:function-*", "args.file,args.function,args.line") as counts:
            leaf()
        self.assertEqual(list(counts.values()), [1, 1])
        self.assertEqual(set(counts), {(support.__file__, "leaf", line_of(leaf, line)) for line in (0, 1)})

    def test_a_method_answers_to_its_name_and_to_its_qualified_name(self):
        with (
            counting("python:test_calls:method:function-entry", "args.qualname") as both,
            counting("python:test_calls:First.method:function-entry") as one,
        ):
            First().method()
            Second().method()
        self.assertEqual(both, {"First.method": 1, "Second.method": 1})
        self.assertEqual(one, {"python:test_calls:First.method:function-entry": 1})

    def test_an_exception_ends_each_call_that_it_passes(self):
        probes = "python:test_calls:fail:function-return, python:test_calls:relay:function-return"
        with (
            counting(probes, "args.function,args.raised,args.value") as counts,
            contextlib.suppress(KeyError),
        ):
            relay()
        value = "KeyError('gone')"
        self.assertEqual(counts, {("fail", 1, value): 1, ("relay", 1, value): 1})

    def test_an_exception_in_a_function_that_nobody_wants_is_unchanged(self):
        with counting("python:support:leaf:function-*"):
            for _ in range(3):
                self.assertRaises(KeyError, relay)

    def test_a_generator_is_entered_each_time_it_is_resumed_or_thrown_into(self):
        with counting("python:test_calls:numbers:function-*") as counts:
            self.assertEqual(list(numbers()), [1, 2])
            interrupted = numbers()
            next(interrupted)
            self.assertRaises(KeyError, interrupted.throw, KeyError())
        self.assertEqual(list(counts.values()), [5, 5])

    def test_a_sampler_passes_a_return_exactly_when_it_passed_the_entry(self):
        sampled = "descend:function-*, numbers:function-*, fail:function-* | sampler every=7"
        with counting(sampled, "args.function,args.raised") as counts:
            for levels in range(70):
                descend(levels)
                list(numbers())
                self.assertRaises(KeyError, relay)
        for function, raised in (("descend", 0), ("numbers", 0), ("fail", 1)):
            self.assertEqual(counts[function, None], counts[function, raised])
        self.assertEqual(counts.total(), 2 * (sum(range(71)) + 70 * 4) // 7)

    def test_recursion_ends_at_the_same_depth_as_untraced(self):
        def deepest(depth=0):
            try:
                return deepest(depth + 1)
            except RecursionError:
                return depth

        untraced = deepest()
        with counting("python:test_calls:deepest:function-*") as counts:
            self.assertEqual(deepest(), untraced)
        self.assertEqual(list(counts.values()), [untraced + 1] * 2)

    def test_deep_recursion_takes_no_c_stack(self):
        self.addCleanup(sys.setrecursionlimit, sys.getrecursionlimit())
        sys.setrecursionlimit(200_000)
        with counting("python:test_calls:descend:function-*") as counts:
            descend(100_000)
        self.assertEqual(list(counts.values()), [100_001] * 2)

    def test_lines(self):
        with counting("python:test_calls:loop:line", "args.line") as counts:
            loop()
        self.assertEqual(
            counts, {line_of(loop, 1): 1, line_of(loop, 2): 4, line_of(loop, 3): 3, line_of(loop, 4): 1}
        )

    def test_lines_in_a_long_function(self):
        names = {"__name__": "long"}
        exec("def long():\n" + "    x = [1,\n\n  2][0]\n" * 2000, names)
        with counting("python:long:long:line", "args.line", zdefs=True) as counts:
            names["long"]()
        self.assertEqual(set(counts), {line for *_, line in names["long"].__code__.co_lines()} - {1, None})

    def test_code_that_is_made_while_tracing_fires(self):
        with counting("python:made_*:née:function-entry") as counts:
            for _ in range(3):
                exec("def née(): pass\nnée()", {"__name__": "made_later"})
        self.assertEqual(counts, {"python:made_later:née:function-entry": 3})

    def test_nothing_of_tracetap_shows(self):
        with tracetap.attach("python:::function-* | counter") as tracer:
            tracer.read()
        self.assertEqual(tracer.read(), [])

    def test_the_caller_and_the_stack(self):
        with scripting(LEAF + " { @[stringof(caller), ustack(2)] = count(); }") as counts:
            descend(1)
        frames = [
            f"support:leaf (support.py:{line_of(leaf)})",
            f"test_calls:descend (test_calls.py:{line_of(descend, 1)})",
            "...",
        ]
        self.assertEqual(counts, {("test_calls:descend", "\n".join(frames)): 1})


class Tasks(unittest.TestCase):
    def test_threads_that_exist_and_threads_that_start_later_are_traced(self):
        begin, done, ids = threading.Event(), threading.Semaphore(0), []

        def work():
            begin.wait()
            for _ in range(10_000):
                leaf()
            ids.append(threading.get_native_id())
            done.release()

        threading.Thread(target=work).start()
        with counting(LEAF, "task") as counts:
            threading.Thread(target=work).start()
            _thread.start_new_thread(work, ())
            begin.set()
            for _ in range(3):
                done.acquire()
        self.assertEqual(counts, dict.fromkeys(ids, 10_000))

    def test_a_thread_that_only_resumes_a_generator_is_traced(self):
        done = threading.Semaphore(0)

        def steps():
            yield  # It is entered at its start, and again after this.

        with counting(f"python:{__name__}:*steps:function-entry") as counts:
            for _ in range(20):
                _thread.start_new_thread(list, (itertools.chain(steps(), iter(done.release, None)),))
                done.acquire()
        self.assertEqual(counts.total(), 2 * 20)

    def test_a_thread_that_c_code_starts_is_traced_from_its_first_call(self):
        libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
        run = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(leaf)
        for _ in range(2):
            with counting(LEAF) as counts:
                for _ in range(20):
                    self.assertEqual(libc.pthread_create(ctypes.byref(thread), None, run, None), 0)
                    libc.pthread_join(thread, None)
            self.assertEqual(counts.total(), 20)

    def test_a_task_is_the_asyncio_task_in_each_threads_loop(self):
        async def work(times):
            for _ in range(times):
                leaf()
                await asyncio.sleep(0)

        async def main(prefix):
            asyncio.get_running_loop().call_soon(leaf)
            await asyncio.gather(*(asyncio.create_task(work(n), name=f"{prefix}{n}") for n in (300, 500)))

        other = threading.Thread(target=lambda: asyncio.run(main("b")))
        with counting(LEAF, "task") as counts:
            other.start()
            asyncio.run(main("a"))
            other.join()
        threads = {threading.get_native_id(): 1, other.native_id: 1}
        self.assertEqual(counts, {"a300": 300, "a500": 500, "b300": 300, "b500": 500, **threads})

    def test_a_task_does_not_inherit_the_state_of_one_that_has_ended(self):
        async def work():
            leaf()
            await asyncio.sleep(0)
            leaf()

        async def main():
            for _ in range(500):
                await asyncio.gather(work(), work())

        with scripting(LEAF + " { self->calls++; @[self->calls] = count(); }") as counts:
            asyncio.run(main())
        self.assertEqual(counts, {1: 1000, 2: 1000})

    if MINOR > 11:

        def test_an_eager_task_is_its_own_from_its_first_step(self):
            async def work():
                leaf()

            async def main():
                leaf()
                await asyncio.Task(work(), loop=asyncio.get_running_loop(), name="eager", eager_start=True)
                leaf()

            with counting(LEAF, "task") as counts:
                asyncio.run(main())
            self.assertEqual((counts["eager"], sorted(counts.values())), (1, [1, 2]))
