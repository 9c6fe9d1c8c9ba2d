"""A call of an `async def` is one call, whoever runs it and however it ends; and greenlets are tasks."""

import asyncio
import contextlib
import pathlib
import subprocess
import sys
import threading
import types
import unittest

import greenlet
from support import MINOR, counting, leaf, scripting

HERE = f"python:{__name__}"


async def nap(times, fails=False):
    for _ in range(times):
        await asyncio.sleep(0)
    if fails:
        raise KeyError(times)
    return leaf(times)


async def wait_for_ever():
    try:
        await asyncio.Event().wait()
    finally:
        leaf("cleaned")


async def relay(coroutine):
    return await coroutine


async def trickle():
    for number in range(2):
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        yield number


@types.coroutine
def pause():
    yield


async def by_hand(number):
    await pause()
    return number


def switching(number, other):
    other.switch()
    return number


def pairs(name, entry="stringof(args.args[0])"):
    """Counts each call by what it began with and how it ended, which a wrong pairing would mix."""
    return scripting(
        f"{HERE}:{name}:function-entry {{ self->first = {entry}; }}"
        f"{HERE}:{name}:function-return /elapsed > 0/ {{ @[self->first, stringof(args.value)] = count(); }}"
    )


class Coroutines(unittest.TestCase):
    def test_a_call_has_one_entry_and_one_return_and_each_wait_its_own_probes(self):
        async def main():
            await asyncio.gather(nap(0), nap(3), nap(2, fails=True), return_exceptions=True)

        for settings in [{}, {"noplan": True}]:
            with counting(f"{HERE}:nap:function-*, {HERE}:nap:coroutine-*", **settings) as counts:
                asyncio.run(main())
            names = {probe.rsplit(":", 1)[1]: count for probe, count in counts.items()}
            waits = {"coroutine-suspend": 5, "coroutine-resume": 5}
            self.assertEqual(names, {"function-entry": 3, "function-return": 3, **waits})

    def test_calls_that_overlap_are_each_paired_with_their_own_end(self):
        async def main():
            await asyncio.gather(*map(nap, (3, 1, 2)), nap(4, fails=True), return_exceptions=True)

        with pairs("nap") as counts:
            asyncio.run(main())
        self.assertEqual(counts, {("1", "1"): 1, ("2", "2"): 1, ("3", "3"): 1, ("4", "KeyError(4)"): 1})

    def test_a_cancelled_call_is_paired_though_it_is_resumed_at_another_depth(self):
        async def main():
            task = asyncio.create_task(relay(relay(wait_for_ever())))
            await asyncio.sleep(0)
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task

        functions = [f"{HERE}:relay", f"{HERE}:wait_for_ever", "python:support:leaf"]
        probes = ", ".join(f"{function}:function-return" for function in functions)
        with scripting(probes + " /elapsed > 0/ { @[probefunc, args.raised] = count(); }") as counts:
            asyncio.run(main())
        self.assertEqual(counts, {("relay", 1): 2, ("wait_for_ever", 1): 1, ("leaf", 0): 1})

    def test_each_step_of_an_asynchronous_generator_is_a_call_with_its_waits(self):
        async def main():
            self.assertEqual([number async for number in trickle()], [0, 1])
            left = trickle()
            await anext(left)
            await left.aclose()

        with counting(f"{HERE}:trickle:function-*, {HERE}:trickle:coroutine-*") as counts:
            asyncio.run(main())
        self.assertEqual(sorted(counts.values()), [5, 5, 6, 6])
        with counting(f"{HERE}:trickle:function-return", "args.value") as values:
            asyncio.run(main())
        self.assertEqual((values[0], values[1], values["None"]), (2, 1, 1))

    def test_coroutines_that_no_event_loop_runs_are_told_apart(self):
        with pairs("by_hand") as counts:
            coroutines = [by_hand(number) for number in range(3)]
            for coroutine in coroutines * 2:
                with contextlib.suppress(StopIteration):
                    coroutine.send(None)
        self.assertEqual(counts, {(text, text): 1 for text in "012"})

    def test_a_task_that_is_written_in_python_is_a_task(self):
        async def main():
            await asyncio.gather(
                *(asyncio.tasks._PyTask(nap(number), name=f"t{number}") for number in (1, 2))
            )

        with counting("python:support:leaf:function-entry", "task,args.args.value") as counts:
            asyncio.run(main())
        self.assertEqual(counts, {("t1", 1): 1, ("t2", 2): 1})

    if MINOR > 11:

        def test_an_eager_task_is_paired_though_it_starts_deep_in_another(self):
            def deep(levels):
                loop = asyncio.get_running_loop()
                return deep(levels - 1) if levels else asyncio.Task(nap(2), loop=loop, eager_start=True)

            async def main():
                await deep(20)

            probes = f"{HERE}:nap:function-return, python:support:leaf:function-return"
            with scripting(probes + " /elapsed > 0/ { @[probefunc] = count(); }") as counts:
                asyncio.run(main())
            self.assertEqual(counts, {"nap": 1, "leaf": 1})


class Tasks(unittest.TestCase):
    def test_a_greenlet_is_a_task_and_the_first_is_its_thread(self):
        first = greenlet.getcurrent()
        with pairs("switching") as counts:
            others = [greenlet.greenlet(switching) for _ in range(3)]
            [other.switch(number, first) for number, other in enumerate(others)]
            [other.switch() for other in others]
        self.assertEqual(counts, {(text, text): 1 for text in "012"})
        with counting("python:support:leaf:function-entry", "task") as counts:
            named = greenlet.greenlet(leaf)
            named.name = "worker"
            named.switch()
            leaf()
        self.assertEqual(counts, {"worker": 1, threading.get_native_id(): 1})

    def test_a_greenlet_that_was_suspended_before_the_first_attach_may_raise(self):
        program = pathlib.Path(__file__).with_name("programs") / "suspended.py"
        self.assertEqual(subprocess.check_output([sys.executable, program], text=True), "[1]\n")

    def test_tasks_are_selected_by_name_and_by_thread(self):
        async def main():
            await asyncio.gather(
                *(asyncio.create_task(nap(n), name=name) for n, name in enumerate(["a-1", "b"]))
            )

        def work():
            asyncio.run(main())
            thread = threading.Thread(target=leaf, args=[2], name="a-2")
            thread.start()
            thread.join()

        for tasks, values in [("a-*", {0, 2}), ("b,a-2", {1, 2}), (threading.get_native_id(), {0, 1})]:
            with counting(f"python:support:leaf:function-entry tasks={tasks}", "args.args.value") as counts:
                work()
            self.assertEqual(set(counts), values)
