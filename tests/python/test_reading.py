"""Objects as their fields, single lines, functions in C, and names as they are used."""

import contextlib
import dataclasses
import datetime
import decimal
import enum
import pathlib
import random
import sqlite3
import time
import unittest
import uuid
import zoneinfo
from json import dumps as to_json

import tracetap
from support import MINOR, counting, leaf, line_of, scripting

HERE = f"python:{__name__}"


@dataclasses.dataclass
class Order:
    item: str
    next: object = None
    card: str = dataclasses.field(default="4111", repr=False)


class Point:
    __slots__ = ("_cache", "unset", "x")

    def __init__(self):
        self.x, self._cache = 1, "kept in"


class Special(Point):
    def __repr__(self):
        raise AssertionError("no code of the program's may run")


class Colour(enum.Enum):
    RED = 1


def bill(count):
    total = 0
    for price in range(count):
        total += price
    return (lambda: total)()


def raising(error):
    try:
        raise error
    finally:
        with contextlib.suppress(OSError):
            raise OSError


def shown(value):
    with counting("python:support:leaf:function-entry", "args.args.value") as counts:
        leaf(value)
    return next(iter(counts))


class Values(unittest.TestCase):
    def test_an_object_shows_its_class_and_the_fields_that_it_does_not_keep_to_itself(self):
        special = Special()
        special.größe = [Order("tea")]
        self.assertEqual(shown(special), "Special(x=1, größe=[Order(item='tea', next=None)])")
        circle = Order("tea")
        circle.next = circle
        self.assertTrue(
            shown(circle).startswith("Order(item='tea', next=Order(item='tea', next=Order(...)))")
        )
        self.assertTrue(shown(object()).startswith("<object object at 0x"))

    def test_the_standard_library_s_values_are_shown(self):
        east = datetime.timezone(-datetime.timedelta(hours=3, minutes=30))
        for value, text in [
            (datetime.datetime(2026, 5, 1, 12, 30, 7), "datetime(2026-05-01 12:30:07)"),
            (datetime.datetime(2026, 5, 1, 0, 0, 0, 50, east), "datetime(2026-05-01 00:00:00.000050-03:30)"),
            (datetime.date(1999, 12, 31), "date(1999-12-31)"),
            (datetime.time(9, 5, tzinfo=datetime.UTC), "time(09:05:00+00:00)"),
            (datetime.timedelta(days=-1, seconds=5), "timedelta(days=-1, seconds=5)"),
            (datetime.timedelta(), "timedelta(0)"),
            (Colour.RED, "Colour.RED"),
            *(
                (path, repr(path))
                for path in [pathlib.Path("/srv") / "thé", pathlib.Path("a", "/b"), pathlib.Path()]
            ),
            *((id, repr(id)) for id in [uuid.uuid4(), uuid.UUID(int=7)]),
        ]:
            self.assertEqual(shown(value), text)
        with contextlib.suppress(zoneinfo.ZoneInfoNotFoundError):
            moment = datetime.datetime(2026, 5, 1, tzinfo=zoneinfo.ZoneInfo("Europe/Oslo"))
            self.assertEqual(shown(moment), "datetime(2026-05-01 00:00:00 Europe/Oslo)")

    def test_a_decimal_is_shown_as_python_shows_it(self):
        chance = random.Random(1)
        texts = [f"{chance.randrange(-(10**n), 10**n)}E{chance.randint(-50, 5)}" for n in range(45)]
        numbers = [
            *map(decimal.Decimal, [*texts, "0", "-0.00", "19.99", "0.000001", "1E-7", "-Infinity", "NaN"])
        ]
        with counting("python:support:leaf:function-entry", "args.args.value") as counts:
            [leaf(number) for number in numbers]
        self.assertEqual(set(counts), set(map(repr, numbers)))

    def test_an_exception_has_its_type_however_it_was_raised(self):
        with counting(f"{HERE}:raising:function-return, {HERE}:bill:function-return", "args.value") as counts:
            for error in [KeyError("a"), ValueError, KeyError("a")]:
                with contextlib.suppress(KeyError, ValueError):
                    raising(error)
            with contextlib.suppress(TypeError):
                bill("many")
        kinds = sorted((text.split("(")[0], count) for text, count in counts.items())
        self.assertEqual(kinds, [("KeyError", 2), ("TypeError", 1), ("ValueError", 1)])


class Probes(unittest.TestCase):
    def test_one_line_can_be_probed_and_has_the_locals(self):
        for function in ["bill", ""]:
            with counting(f"{HERE}:{function}:line-{line_of(bill, 3)}", "args.locals") as counts:
                bill(2)
            self.assertEqual(list(counts.values()), [1, 1])
            self.assertIn("{'count': 2, 'price': 1, 'total': 0}", counts)
        with scripting(
            f"{HERE}:bill:line-{line_of(bill, 4)} {{ @[args.locals.total] = count(); }}"
        ) as counts:
            bill(4)
        self.assertEqual(counts, {6: 1})

    def test_a_function_is_found_by_the_name_that_it_was_imported_under(self):
        with counting(
            f"{HERE}:to_json:function-entry, python:json:JSONEncoder.encode:function-entry"
        ) as counts:
            to_json(1)
        probes = ["json:dumps", "json.encoder:JSONEncoder.encode"]
        self.assertEqual(counts, {f"python:{probe}:function-entry": 1 for probe in probes})
        with scripting(f"{HERE}:to_json:function-entry {{ @[probefunc] = count(); }}") as counts:
            to_json(1)
        self.assertEqual(counts, {"dumps": 1})

    def test_a_dataclass_s_init_is_found_by_its_class(self):
        with counting(f"{HERE}:Order.__init__:function-entry", "probe,args.args.item") as counts:
            Order("tea")
        self.assertEqual(counts, {(f"{HERE}:Order.__init__:function-entry", "tea"): 1})

    def test_a_function_in_c_is_traced_from_3_12(self):
        if MINOR == 11:
            with self.assertRaisesRegex(tracetap.Error, "only from Python 3.12"):
                tracetap.attach("python:time:sleep:function-entry")
            return
        probes = "python:time:sleep:function-return, python:sqlite3:Connection.execute:function-return"
        with (
            contextlib.closing(sqlite3.connect(":memory:")) as database,
            scripting(probes + " /elapsed > 0/ { @[probefunc, args.raised] = count(); }") as counts,
        ):
            # One place calls each in turn.
            for function, argument in [(leaf, 0), (time.sleep, 0), (database.execute, "select 1")] * 2:
                function(argument)
            with contextlib.suppress(sqlite3.Error):
                database.execute("nonsense")
        self.assertEqual(
            counts, {("sleep", 0): 2, ("Connection.execute", 0): 2, ("Connection.execute", 1): 1}
        )
        with counting("python:time:sleep:function-entry", "args.args.0") as counts:
            time.sleep(0.001)
        self.assertEqual(counts, {0.001: 1})
