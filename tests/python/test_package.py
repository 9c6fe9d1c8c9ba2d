"""`attach` and its tracers, and the tools that they live beside."""

import cProfile
import io
import os
import pathlib
import pdb
import pstats
import subprocess
import sys
import tempfile
import threading
import unittest
import warnings

import coverage
import tracetap
from support import MINOR, counting, leaf, line_of

LEAF = "python:support:leaf:function-entry"


class Tracers(unittest.TestCase):
    def test_a_counter_s_key_may_be_a_part_of_an_argument(self):
        with counting(LEAF, by="args.args.value.items.1") as counts:
            for item in ["tea", "milk", "tea"]:
                leaf({"items": [0, item]})
            leaf(7)
        self.assertEqual(counts, {"tea": 2, "milk": 1, None: 1})
        with tracetap.attach(LEAF + " | counter by=args.args.valeu") as tracer:
            leaf(7)
        self.assertIn("no event had that part of 'args'", tracer.summary().warnings[0])

    def test_a_duration_in_words_is_refused(self):
        with self.assertRaisesRegex(ValueError, "number of seconds"):
            tracetap.attach(LEAF, duration="1s")

    def test_readings_with_reset_sum_to_every_event(self):
        def work():
            for _ in range(100_000):
                leaf()

        threads, total = [threading.Thread(target=work) for _ in range(3)], 0
        with tracetap.attach(LEAF + " | counter") as tracer:
            [thread.start() for thread in threads]
            while any(thread.is_alive() for thread in threads):
                total += sum(row.count for row in tracer.read(reset=True))
        total += sum(row.count for row in tracer.read(reset=True))
        self.assertEqual((total, tracer.read()), (300_000, []))

    def test_by_default_a_costly_tracer_is_stopped_and_its_idle_neighbour_is_not(self):
        idle = "python:support:counting:function-entry | counter"
        with tracetap.attach(f"{LEAF} | counter by=stack") as costly, tracetap.attach(idle) as neighbour:
            while costly.summary().stopped is None:
                for _ in range(20_000):
                    leaf(0)
            self.assertEqual([costly.summary().stopped, neighbour.summary().stopped], ["overhead", None])

    def test_a_limit_stops_it(self):
        tracer = tracetap.attach(LEAF + " | counter", max_events=3)
        for _ in range(10):
            leaf()
        self.assertEqual(
            tracer.detach(),
            tracetap.Summary(offered=3, dropped=0, errors=0, stopped="max-events", warnings=[]),
        )
        self.assertEqual(
            tracer.read(),
            [
                tracetap.Row(
                    table="count",
                    key={"probe": LEAF},
                    count=3,
                    estimate=None,
                    value=None,
                    estimated=None,
                    others=None,
                )
            ],
        )

    def test_rows_have_the_values_of_aggregations(self):
        program = (
            LEAF + " { @a = sum(args.args[0]); @b = avg(args.args[0]); } END { trunc(@a, 0); trunc(@b, 0); }"
        )
        with tracetap.attach(f'| script text="{program}"', quiet=True) as tracer:
            leaf(-9)
            leaf(5)
            self.assertEqual([row.value for row in tracer.read()], [-4, -2.0])

    def test_refusals_say_what_was_meant(self):
        for pipeline, message in {
            "python:jsno::function-entry": "no module 'jsno'; did you mean 'json'",
            "python:json.decodr::function-entry": "did you mean 'json.decoder'",
            "python:json:laods:function-entry": "no function 'laods' in json; did you mean 'loads'",
            "python:time:slep:function-entry": "no function 'slep' in time",
            "python:::function-entyr": "did you mean 'function-entry'",
            "pyhton:::gc-start": "did you mean 'python'",
            LEAF + " | countr": "did you mean 'counter'",
        }.items():
            self.assertRaisesRegex(tracetap.Error, message, tracetap.attach, pipeline)
        self.assertRaisesRegex(tracetap.Error, "did you mean 'bufsize'", tracetap.attach, LEAF, bufsiz="1m")
        self.assertRaises(ValueError, tracetap.attach, LEAF, duration=-1)
        self.assertRaises(ValueError, tracetap.attach, LEAF, max_events=0)
        self.assertRaises(TypeError, tracetap.attach, LEAF.encode())

    def test_a_module_that_is_not_loaded_is_waited_for_and_not_imported(self):
        with counting("python:colorsys:rgb_to_hls:function-entry") as counts:
            self.assertNotIn("colorsys", sys.modules)
            __import__("colorsys").rgb_to_hls(0, 0, 0)
        self.assertEqual(counts.total(), 1)
        never = tracetap.attach("python:nowhere_to_be_found::function-entry | counter").detach()
        self.assertEqual(
            never.warnings, ["'python:nowhere_to_be_found::function-entry' never matched a probe"]
        )

    def test_reading_a_module_s_source_gives_the_program_no_warning(self):
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(record=True) as heard:
            warnings.simplefilter("always")
            pathlib.Path(folder, "dated.py").write_text("def one(x): return x is 1")
            sys.path.append(folder)
            self.addCleanup(sys.path.remove, folder)
            tracetap.attach("python:dated:one:function-entry | counter").detach()
        self.assertEqual(heard, [])

    def test_a_forked_child_has_tracers_of_its_own_and_no_warning_of_our_threads(self):
        [
            thread.join()
            for thread in threading.enumerate()
            if thread is not threading.current_thread() and not thread.daemon
        ]
        with tracetap.attach(LEAF + " | counter") as tracer, warnings.catch_warnings(record=True) as heard:
            warnings.simplefilter("always")
            leaf()
            child = os.fork()
            if child == 0:
                status = 1
                try:
                    leaf()
                    self.assertRaisesRegex(tracetap.Error, "belongs to process", tracer.read)
                    with counting(LEAF, "task") as counts:
                        leaf()
                    status = 0 if counts == {os.getpid(): 1} else 2
                finally:
                    os._exit(status)
            leaf()
        self.assertEqual((os.waitpid(child, 0)[1], tracer.read()[0].count, heard), (0, 2, []))
        self.assertIn(os.execve, os.supports_fd)

    def test_a_signal_that_comes_during_a_fork_reaches_the_program(self):
        program = os.path.join(os.path.dirname(__file__), "programs/interrupted.py")
        self.assertEqual(subprocess.check_output([sys.executable, "-B", program]), b"True\n")


class OtherTools(unittest.TestCase):
    """On 3.11 a hook serves one tool, so only those tools that use the other hook are tried there."""

    PROBES = "python:support:leaf:" + ("" if MINOR > 11 else "function-*")
    EXPECTED = [3] * (3 if MINOR > 11 else 2)

    def test_coverage(self):
        for core in ["ctrace", "pytrace"] + ["sysmon"] * (MINOR > 11):
            measure = coverage.Coverage(data_file=None, config_file=False)
            measure.set_option("run:core", core)
            with counting(self.PROBES) as counts, measure.collect():
                [leaf() for _ in range(3)]
            self.assertEqual(list(counts.values()), self.EXPECTED, core)
            self.assertEqual(measure.get_data().lines(leaf.__code__.co_filename), [line_of(leaf, 1)])

    def test_pdb(self):
        commands, said = "break leaf\n" + "continue\np value\n" * 3 + "continue\n", io.StringIO()
        debugger = pdb.Pdb(stdin=io.StringIO(commands), stdout=said, nosigint=True, readrc=False)
        self.addCleanup(debugger.clear_all_breaks)
        with counting(self.PROBES) as counts:
            debugger.runcall(lambda: [leaf(number) for number in (11, 22, 33)])
        self.assertEqual(list(counts.values()), self.EXPECTED)
        self.assertRegex(said.getvalue(), r"(?s)\(Pdb\) 11.*\(Pdb\) 22.*\(Pdb\) 33")

    def test_cprofile_keeps_its_counts(self):
        with counting(LEAF) as counts, cProfile.Profile() as profile:
            leaf()
        self.assertEqual(pstats.Stats(profile).get_stats_profile().func_profiles["leaf"].ncalls, "1")
        self.assertEqual(counts.total(), int(MINOR > 11))

    if MINOR > 11:

        def test_the_id_is_given_back_and_the_lack_of_one_is_an_error(self):
            with counting(LEAF):
                self.assertEqual(sys.monitoring.get_tool(4), "tracetap")
            for tool in (3, 4):
                sys.monitoring.use_tool_id(tool, f"other {tool}")
                self.addCleanup(sys.monitoring.free_tool_id, tool)
            self.assertRaisesRegex(tracetap.Error, "no id left.*other 3", tracetap.attach, LEAF)
