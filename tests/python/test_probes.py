"""The probes that belong to no function."""

import gc
import importlib
import pathlib
import sys
import tempfile
import threading
import time
import traceback
import tracemalloc
import unittest

import tracetap
from support import IS_FREE_THREADED, MINOR, counting, line_of


class Thing:
    pass


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))


def busy():
    spin(0.3)


def less_busy():
    spin(0.1)


class Runtime(unittest.TestCase):
    def test_collections(self):
        gc.collect()
        gc.disable()
        self.addCleanup(gc.enable)
        with (
            counting("python:::gc-start", "args.generation") as starts,
            counting("gc-done", "args.collected") as ends,
        ):
            cycle = []
            cycle.append(cycle)
            del cycle
            collected = gc.collect()
        self.assertEqual((starts, ends), ({2: 1}, {collected: 1}))
        self.assertEqual(gc.callbacks, [])

    def test_imports_however_they_are_asked_for(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        pathlib.Path(folder, "outer.py").write_text("import inner")
        pathlib.Path(folder, "inner.py").write_text("")
        sys.path.append(folder)
        self.addCleanup(sys.path.remove, folder)
        with (
            counting("import-find-load-start", "args.module") as starts,
            counting("import-find-load-done", "args.module,args.found") as ends,
        ):
            importlib.import_module("outer")
            importlib.import_module("outer")
            try:
                import absent  # noqa: F401
            except ImportError as error:
                frames = traceback.extract_tb(error.__traceback__)
        self.assertEqual(starts, {"outer": 1, "inner": 1, "absent": 1})
        self.assertEqual(ends, {("outer", 1): 1, ("inner", 1): 1, ("absent", 0): 1})
        self.assertEqual([frame.filename for frame in frames], [__file__])

    def test_audit_events(self):
        with counting("python:::audit", "args.event,args.arguments") as counts, counting("leaf:line"):
            sys.audit("shop.opened", 9, "tea")
        self.assertEqual(counts, {("shop.opened", "(9, 'tea')"): 1})

    if MINOR >= 13 and not IS_FREE_THREADED:

        def test_instances(self):
            with counting("python:::instance-*", "probe,args.class,args.file") as counts:
                kept = [Thing() for _ in range(100)]
                for _ in range(1000):
                    Thing()
                del kept[10:]
            ours = {
                probe.rpartition(":")[2]: count
                for (probe, *rest), count in counts.items()
                if rest == ["Thing", __file__]
            }
            made, gone = (
                ["instance-new-start", "instance-new-done"],
                ["instance-delete-start", "instance-delete-done"],
            )
            self.assertEqual(ours, dict.fromkeys(made, 1100) | dict.fromkeys(gone, 1090))

        def test_tracemalloc_keeps_its_hook(self):
            tracemalloc.start()
            self.addCleanup(tracemalloc.stop)
            with counting("python:::instance-new-done") as counts:
                self.assertIsNotNone(tracemalloc.get_object_traceback(Thing()))
            self.assertEqual(counts, {})


class Profile(unittest.TestCase):
    def test_samples_follow_processor_time_and_not_waiting(self):
        done = threading.Event()
        idle, other = threading.Thread(target=done.wait), threading.Thread(target=less_busy)
        idle.start()
        self.addCleanup(idle.join)
        self.addCleanup(done.set)
        with tracetap.attach("profile-997 | counter by=task,stack") as tracer:
            other.start()
            busy()
            other.join()

        def samples(task, frames):
            return sum(
                row.count for row in tracer.read() if row.key["task"] == task and frames in row.key["stack"]
            )

        main, called = threading.get_native_id(), f"\ntest_probes:busy (test_probes.py:{line_of(busy, 1)})\n"
        self.assertIn(samples(main, called), range(150, 320))
        self.assertGreater(samples(main, f"test_probes:spin (test_probes.py:{line_of(spin, 3)}){called}"), 0)
        self.assertIn(samples(other.native_id, "test_probes:less_busy"), range(30, 110))
        self.assertEqual(samples(idle.native_id, "threading:wait"), 0)

    def test_stacks_that_change_under_the_sampler_do_no_harm(self):
        def churn():
            for number in range(150):
                scope = {"__name__": "churned"}
                exec("def dive(n): return sum(x for x in [dive(n - 1)]) if n else 0", scope)
                scope["dive"](number * 5)

        with tracetap.attach("profile-4999 | counter by=stack") as tracer:
            for _ in range(2):
                threads = [threading.Thread(target=churn) for _ in range(4)]
                [thread.start() for thread in threads]
                [thread.join() for thread in threads]
        modules = {row.key["stack"].partition(":")[0] for row in tracer.read()}
        self.assertIn("churned", modules)
        # A module's name is unknown if its globals were freed just as they were read.
        self.assertLessEqual(modules, {"churned", "test_probes", "threading", "_weakrefset", "?"})


class Declared(unittest.TestCase):
    def test_a_probe_is_enabled_only_while_it_is_wanted(self):
        placed = tracetap.Probe("shop", "placed", item=str, price=int, extras=list)
        placed.fire("lost", 1, [])
        self.assertFalse(placed.enabled())
        with counting("shop:::placed", "args.item,args.price,args.extras") as counts:
            self.assertTrue(placed.enabled())
            placed.fire("thé", 3, ["milk"])
        self.assertFalse(placed.enabled())
        self.assertEqual(counts, {("thé", 3, "['milk']"): 1})

    def test_a_tracer_waits_for_a_probe_that_is_declared_later(self):
        with counting("later*:::", "probe,caller") as counts:
            for _ in range(2):
                tracetap.Probe("later", "done").fire()
        caller = "test_probes:Declared.test_a_tracer_waits_for_a_probe_that_is_declared_later"
        self.assertEqual(counts, {("later:::done", caller): 2})

    def test_mistakes_are_raised_whether_or_not_it_is_traced(self):
        probe = tracetap.Probe("shop", "closed", hour=int)
        self.assertRaisesRegex(TypeError, "takes 1 argument, and was given 2", probe.fire, 1, 2)
        self.assertRaisesRegex(
            ValueError, r"already declared, with \(hour=int\)", tracetap.Probe, "shop", "closed"
        )
        self.assertRaisesRegex(ValueError, "cannot name a probe", tracetap.Probe, "shop", "a:b")
        self.assertRaisesRegex(ValueError, "tracetap's own", tracetap.Probe, "python", "line")
        self.assertRaisesRegex(TypeError, "give a class", tracetap.Probe, "shop", "opened", hour=9)
