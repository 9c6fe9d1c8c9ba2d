"""Makes values of every kind from a seed. Any method of theirs that is run adds its name to `touched`."""

import array
import asyncio
import collections
import ctypes
import datetime
import decimal
import enum
import functools
import io
import itertools
import mmap
import re
import sys
import threading
import types
import weakref

touched = []


def _trap(name):
    return lambda *_: touched.append(name)


_METHODS = "repr str format len iter reversed getitem missing contains index int float bool bytes getattr dir"
TRAPS = {f"__{name}__": _trap(name) for name in _METHODS.split()} | {"x": property(_trap("x"))}
Meta = type("Meta", (type,), TRAPS)
TEXTS = ["", "x", "né", "日本", "🙂", "\0\n\x1b'", "\ud800", "x" * 300, "é" * 300]
NUMBERS = [0, -1, -2, 2**30, 2**61 - 1, 2**63, -(2**63), -(2**63) - 1, 2**64 - 1, 2**64, 2**2048 - 1, 2**2048]


class Collides:
    """It has the hash of a name that is looked up. Only the making of a dict may compare it."""

    __eq__ = _trap("eq")

    def __hash__(self):
        touched.append("hash")
        return hash("x")


def _released():
    with memoryview(b"abc") as view:
        return view


def _closed_map():
    with mmap.mmap(-1, 4096) as memory:
        return memory


def _without_arguments():
    error = KeyError.__new__(KeyError)
    error.args = (error,)
    return error


def _traceback():
    try:
        raise ExceptionGroup("all", [OSError(2, "none")])
    except ExceptionGroup as error:
        return error.__traceback__


def _half_made(maker):
    make = getattr(ctypes.pythonapi, maker)
    make.argtypes, make.restype = [ctypes.c_ssize_t], ctypes.py_object
    return make(3)


def _unfinished(kind):
    return functools.partial(kind.__new__, kind)


LEAVES = [
    *(
        lambda kind=kind: kind
        for kind in (None, True, ..., NotImplemented, int, type, Meta, len, sys, enum.Enum)
    ),
    *(lambda number=number: number for number in (1.5, float("nan"), float("-inf"), 1j, range(2**99))),
    *map(_unfinished, (types.ModuleType, property, classmethod, super, io.BytesIO, SyntaxError, bytearray)),
    *(
        object,
        threading.Lock,
        threading.local,
        itertools.count,
        weakref.WeakSet,
        asyncio.Queue,
        types.CellType,
    ),
    *(_released, _closed_map, _without_arguments, _traceback, sys._getframe, lambda: sys.flags),
    lambda: weakref.proxy(Collides()),
    lambda: array.array("u", "né"),
    lambda: decimal.Decimal("NaN"),
    lambda: datetime.date.max,
    lambda: re.compile("x").match("x"),
    lambda: re.IGNORECASE,
    lambda: ctypes.py_object(),
    lambda: _trap.__code__,
    lambda: (_ for _ in ()),
    lambda: types.MappingProxyType(vars(int)),
]


def _leaf(random):
    text, number = random.choice(TEXTS), random.choice(NUMBERS)
    return random.choice([text, text, number, text.encode(errors="replace"), random.choice(LEAVES)()])


def _key(random):
    """Some are a multiple of the modulus of hashes apart, so they collide."""
    number = random.randrange(-500, 500)
    kinds = [
        number,
        number * (2**61 - 1),
        str(number),
        f"é{number}",
        f"日{number}",
        b"%d" % number,
        (number,),
    ]
    return random.choice([*kinds, number / 3, None, Collides(), random.choice(NUMBERS)])


def _dict(random, parts):
    size, names = random.choice([3, 20, 400]), random.random() < 0.5
    keys = [random.choice(TEXTS[:5]) + str(n) if names else _key(random) for n in range(size)]
    made = dict(zip([*keys, "x", "né"], itertools.cycle(parts)))
    for key in random.sample(keys, random.choice([0, size // 2, size])):
        made.pop(key, None)
    return made


def _instance(random, parts):
    """Its attributes may be in slots, in no dict, in a dict with shared keys, or in one of their own."""
    slots = random.choice([{}, {"__slots__": ("a", "b", "__dict__")}])
    traps = {name: trap for name, trap in TRAPS.items() if name != "x"}
    base, arguments = random.choice(
        [(object, ()), (object, ()), (Exception, parts), (list, [parts]), (dict, [{1: parts}]), (set, [[1]])]
        + [(bytearray, [b"x"]), (float, [0.5]), (types.ModuleType, ["made"])]
        + [(int, [2**70]), (str, ["é"]), (bytes, [b"x"]), (tuple, [parts])] * (not slots)
    )
    if slots and base.__dictoffset__:
        slots = {"__slots__": ("a", "b")}
    made = random.choice([type, Meta])("Made", (base,), traps | slots)(*arguments)
    for name, part in zip(["x", "a", "né", *map(str, range(random.choice([0, 40])))], itertools.cycle(parts)):
        setattr(made, name, part)
    random.choice([id, id, vars, lambda _: delattr(made, "x"), lambda _: setattr(made, "b", made)])(made)
    return vars(made) if random.random() < 0.2 else made


def _cycle(_, parts):
    made = [*parts]
    made.append({"x": (made,)})
    return made


CONTAINERS = [
    *(_dict, _dict, _instance, _instance, _instance, _cycle),
    lambda _, parts: list(parts),
    lambda _, parts: tuple(parts),
    lambda _, parts: lambda: parts,
    lambda _, parts: KeyError(*parts),
    lambda _, parts: functools.partial(print, *parts),
    lambda _, parts: types.SimpleNamespace(x=parts),
    lambda _, parts: collections.deque(parts),
    lambda _, parts: Meta("Holder", (), {"x": parts, "__module__": parts[0]}),
    lambda random, _: random.choice([set, frozenset])(_key(random) for _ in range(random.randrange(20))),
    lambda random, parts: collections.OrderedDict(_dict(random, parts)),
    lambda random, parts: collections.defaultdict(_trap("default"), _dict(random, parts)),
]


def small(random, depth=3):
    """A value that every read can finish. Its parts may be shared."""
    if depth == 0 or random.random() < 0.2:
        return _leaf(random)
    parts = [small(random, depth - 1) for _ in range(random.randint(1, 3))]
    return random.choice(CONTAINERS)(random, parts + parts[:1])


def _nested(wrap, depth):
    return functools.reduce(lambda inner, _: wrap(inner), range(depth), None)


def huge():
    """Values that no read could finish, one at a time."""
    many = 1_200_000
    yield from (1 << 10**8, "é" * 20 * many, "🙂" * many, bytes(50 * many), [0] * many)
    long = "x" * 20 * many
    yield {long: 1, long[:-1] + "y": 2, long.encode(): 3, 4: long}
    yield type(long, (), {"__module__": long, "__slots__": (long,)})()
    yield _nested(lambda inner: (inner, inner), 200)
    yield _nested(lambda inner: {"x": inner, "né": inner}, 200)
    yield _nested(lambda inner: [inner], 100_000)
    yield _nested(lambda inner: KeyError(inner, inner), 200)
    yield type("Wide", (), {"__slots__": [f"s{n}" for n in range(20_000)]})()
    yield _nested(lambda inner: type("Heir", (inner or float,), {}), 300)()
    yield dict.fromkeys(range(0, 2000 * (2**61 - 1), 2**61 - 1))
    yield from map(_half_made, ["PyTuple_New", "PyList_New"])
    for made, remove in (dict.fromkeys(range(many)), dict.pop), (set(range(many)), set.remove):
        yield made
        collections.deque(map(remove, itertools.repeat(made), range(many - 1)), maxlen=0)
        yield [made] * 2000
