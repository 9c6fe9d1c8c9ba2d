"""Live values, and that reading them runs none of the program's code."""

import _thread
import functools
import gc
import operator
import random
import sys
import unittest

import tracetap
from support import counting, leaf, scripting

touched = []


def trap(name):
    def method(*_):
        touched.append(name)
        return 0

    return method


TRAPS = {
    name: trap(name)
    for name in [
        "__repr__",
        "__str__",
        "__len__",
        "__iter__",
        "__getitem__",
        "__index__",
        "__getattr__",
        "__eq__",
    ]
}


class Order:
    __slots__ = ("__dict__", "number")
    total = property(trap("total"))
    vars().update(TRAPS)


def every_kind(first, /, second, *rest, named, **others):
    return lambda: second


def shown(value):
    """As an argument's text, and within a list."""
    with counting("python:support:leaf:function-return", "args.value") as counts:
        leaf(value)
    return next(iter(counts))


def read(expression, value):
    with scripting(
        f"python:support:leaf:function-entry {{ this->v = args.args.value; @[{expression}] = count(); }}"
    ) as counts:
        leaf(value)
    return next(iter(counts))


class Values(unittest.TestCase):
    def tearDown(self):
        self.assertEqual(touched, [])

    def test_numbers_are_numbers(self):
        for number in (0, -5, 2**63 - 1, -(2**63), 2**64 - 1, 1.5, True, False):
            self.assertEqual(repr(shown(number)), repr(number))

    def test_the_built_in_types_are_written_as_repr_writes_them(self):
        texts = ["plain", "", "é", "日本", "🙂", "a\n\\\x1b"]
        values = [
            None,
            2**64,
            -(2**99),
            10**36,
            7**300,
            2**2048 - 1,
            b"\0a\xff",
            texts,
            (),
            (1,),
            {1: (2.5, None)},
            {3},
            set(),
            frozenset({4}),
        ]
        for value in [*values, KeyError("k", 2), int, Order, leaf, object()]:
            self.assertEqual(shown(value), repr(value))

    def test_a_signal_that_is_pending_as_a_large_number_is_read_reaches_the_program(self):
        probe = tracetap.Probe("signalled", "fired", value=object)
        with counting("signalled:::fired", "args.value") as counts, self.assertRaises(KeyboardInterrupt):
            # No Python code runs between these two, so the signal is still pending in the second.
            list(map(operator.call, [_thread.interrupt_main, functools.partial(probe.fire, 2**70)]))
        self.assertEqual(counts, {str(2**70): 1})

    def test_a_text_is_itself(self):
        for text in ("plain", "é日🙂"):
            self.assertEqual((shown(text), read("stringof(this->v)", text)), (text, text))
        self.assertEqual(shown("a\ud800"), "a\ufffd")

    def test_a_subclass_is_read_as_its_base(self):
        for base, value in (
            (int, 7),
            (float, 0.5),
            (str, "é"),
            (bytes, b"b"),
            (list, [1]),
            (tuple, (1, 2)),
            (dict, {1: 2}),
        ):
            self.assertEqual(shown([type("Sly", (base,), TRAPS)(value)]), repr([value]))

    def test_an_instance_shows_its_class(self):
        order = Order()
        self.assertEqual(shown(order), f"<test_values.Order object at {id(order):#x}>")

    def test_what_an_instance_stores_can_be_read_and_a_property_cannot(self):
        order = Order()
        order.number, order.lines = 7, ["tea", {"price": 3}]
        found = read(
            "this->v.number, this->v.lines[1].price, length(this->v.lines), kindof(this->v.total)", order
        )
        self.assertEqual(found, (7, 3, 2, "none"))

    def test_a_dict_is_searched_without_comparing_its_keys(self):
        sly = type("Sly", (), {**TRAPS, "__hash__": lambda _: hash("wanted")})()
        plain = {f"key{number}": number for number in range(100)} | {"wanted": 1, "né": 2}
        mixed = plain | {5: 3}
        crafty = dict.fromkeys(range(100)) | {sly: 4}
        self.assertEqual(read('this->v.wanted, this->v["né"], kindof(this->v.absent)', plain), (1, 2, "none"))
        self.assertEqual(read("this->v.wanted, this->v[5]", mixed), (1, 3))
        self.assertEqual(read("kindof(this->v.wanted)", crafty), "none")

    def test_a_large_dict_gives_what_python_would(self):
        chance, probe = random.Random(1), tracetap.Probe("large", "asked", keys=object, key=object, value=int)
        numbers = [chance.randrange(-(2**63), 2**64) for _ in range(500)] + [*range(-40_000, 40_000)]
        names = [f"{start}{number}" for number in range(200) for start in ("", "é", "日", "🙂")]
        found = '(kindof(args.keys[args.key]) == "none" ? 0 : args.keys[args.key])'
        with scripting(f"large:::asked {{ @[{found} == args.value] = count(); }}") as counts:
            for keys in (names, [*names, *numbers], [name.encode() for name in names]):
                large = {key: value for value, key in enumerate(keys, 1)}
                for key in chance.sample(keys, len(keys) // 2):
                    del large[key]
                for key in keys[:800] + chance.sample(keys, 200):
                    probe.fire(large, key, large.get(key, 0))
        self.assertEqual(counts, {1: 3000})

    def test_an_instance_is_given_no_dict_by_being_read(self):
        value = type("Plain", (), {})()
        value.first, value.second = "tea", 2
        self.assertEqual(read("this->v.first, this->v.second", value), ("tea", 2))
        self.assertNotIn(dict, map(type, gc.get_referents(value)))

    def test_a_dict_with_too_many_holes_is_cut_and_the_user_told(self):
        sparse = dict.fromkeys(range(1_100_000))
        list(map(sparse.pop, range(1, len(sparse) - 1)))
        with tracetap.attach("python:support:leaf:function-return | counter by=args.value") as tracer:
            leaf(sparse)
        self.assertRegex(tracer.read()[0].key["args.value"], r"^{0: None, \.\.\.}#")
        self.assertIn("too long to search", tracer.summary().warnings[0])

    def test_parameters_are_found_by_name_and_by_place(self):
        keys = "args.args[0], args.args.second, args.args.named, args.args.rest[0], args.args.others.more"
        with scripting(f"python:test_values:every_kind:function-entry {{ @[{keys}] = count(); }}") as counts:
            every_kind(1, 2, 4, named=3, more=5)
        self.assertEqual(counts, {(1, 2, 3, 4, 5): 1})

    def test_what_is_huge_or_holds_itself_is_cut(self):
        endless = []
        endless.append(endless)
        for value in (list(range(10**6)), ["é" * 10**6], endless, dict.fromkeys(range(10**5))):
            self.assertIn("...", shown(value))
            self.assertLess(len(shown(value)), 5000)
        self.assertRegex(shown(1 << 10**6), r"^<int of 1000001 bits #\w{16}>$")

    def test_reading_keeps_no_reference_and_leaves_no_copy(self):
        value = ["é" * 100, Order()]
        before = [sys.getrefcount(value), sys.getrefcount(value[1]), sys.getsizeof(value[0])]
        shown(value)
        self.assertEqual([sys.getrefcount(value), sys.getrefcount(value[1]), sys.getsizeof(value[0])], before)
