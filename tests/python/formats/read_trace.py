"""Prints the files of one recording as JSON Lines, much as `tracetap report --format json` does.

It knows only what docs/file-format.md says, and so tests that page. It needs `msgpack` and `lz4`.
It escapes nothing within a value's text, and stops at damage where a real reader would look further.
"""

import json
import math
import sys
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

import lz4.block
import msgpack

HEADER, PROBES, EVENTS, DROPS, END = range(1, 6)
STACK = 4
TUPLE, MAP, TAIL, START, CUT = (msgpack.ExtType(0, bytes([mark])) for mark in b"tm|p.")


def frame(stored: str) -> str:
    if "\t" not in stored:
        return stored
    module, separator, function, file, line = stored.split("\t")
    return module + separator + function + ("" if line == "0" else f" ({file.rpartition('/')[2]}:{line})")


class Notation(NamedTuple):
    """The words with which a language writes values. These are Erlang's, but for its bytes."""

    list_start: str = "["
    list_end: str = "]"
    tuple_start: str = "{"
    tuple_end: str = "}"
    tuple_of_one_end: str = "}"
    map_start: str = "#{"
    map_end: str = "}"
    comma: str = ","
    arrow: str = " => "
    quote: str = '"'
    before_bytes: str | None = None
    true: str = "true"
    false: str = "false"
    nothing: str = "?"

    @classmethod
    def of(cls, header: dict[str, Any]) -> "Notation":
        words = header.get("notation")
        return cls(*words.split("\t")[: len(cls._fields)]) if words else cls()

    def text(self, value: Any) -> str:
        match value:
            case None:
                return self.nothing
            case bool():
                return self.true if value else self.false
            case str():
                return self.quote + value + self.quote
            case bytes() if self.before_bytes is None:
                return f"<<{','.join(map(str, value))}>>"
            case bytes():
                return f"{self.before_bytes}{self.text(value.decode('ascii', 'backslashreplace'))}"
            case msgpack.ExtType(code, data) if code == STACK:
                return "\n".join(map(frame, data.decode().split("\n")))
            case msgpack.ExtType(_, data):
                return "..." if value == CUT else data.decode()
            case [mark, start] if mark == START:
                return self.text(start) + "..."
            case [mark, *elements] if mark == TUPLE:
                end = self.tuple_of_one_end if len(elements) == 1 else self.tuple_end
                return self.tuple_start + self.joined(elements) + end
            case [mark, *parts] if mark == MAP:
                pairs = [self.arrow.join(map(self.text, parts[i : i + 2])) for i in range(0, len(parts), 2)]
                return self.map_start + self.comma.join(pairs) + self.map_end
            case [*elements, mark, tail] if mark == TAIL:
                return f"{self.list_start}{self.joined(elements)}|{self.text(tail)}{self.list_end}"
            case list():
                return self.list_start + self.joined(value) + self.list_end
        return str(value)

    def joined(self, elements: list[Any]) -> str:
        return self.comma.join(map(self.text, elements))

    def member(self, value: Any) -> Any:
        """A value that stands alone is JSON's own, if JSON has its kind."""
        match value:
            case float() if not math.isfinite(value):
                return None
            case None | int() | float() | str():
                return value
            case [mark, str(start)] if mark == START:
                return start + "..."
        return self.text(value)


def chunks(path: str) -> Iterator[tuple[int, int, int, list[Any]]]:
    """Each chunk's kind, time and count, and the values in its payload."""
    with open(path, "rb") as file:
        values = msgpack.Unpacker(file)
        if next(values) not in (["tracetap", 1], ["tracetap", 2]):
            sys.exit(f"{path} is no trace of version 1 or 2")
        for kind, compression, time, count, checksum, payload in values:
            fixed = b"\x96\xcc%c\xcc%c\xcf%b\xce%b" % (kind, compression, time.to_bytes(8), count.to_bytes(4))
            if zlib.crc32(fixed + payload) != checksum:
                sys.exit(f"{path} is damaged")
            if compression:
                size = int.from_bytes(payload[:4], "little")
                payload = lz4.block.decompress(payload[4:], uncompressed_size=size)
            contents = msgpack.Unpacker()
            contents.feed(payload)
            yield kind, time, count, list(contents)


def moment(header: dict[str, Any], elapsed: int) -> dict[str, Any]:
    seconds, nanoseconds = divmod(header["start_wall_time"] + elapsed, 10**9)
    time = f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}.{nanoseconds:09}Z"
    return {"time": time, "elapsed": elapsed, "node": header["node"]}


def event(header: dict[str, Any], probes: dict[int, Any], stored: list[Any]) -> dict[str, Any]:
    time, probe, _thread, task, arguments, *more = stored
    weight, fields = more[:2] or (1.0, [])
    notation = Notation.of(header)
    names = [name for name, *_ in probes[probe]["arguments"]]
    named = [*zip(names, arguments, strict=False), *zip(fields[::2], fields[1::2], strict=True)]
    return {
        "type": "event",
        **moment(header, time),
        **({} if header["language"] == "erlang" else {"pid": header["pid"]}),
        "task": str(notation.member(task)),
        "probe": probes[probe]["name"],
        "args": {name: notation.member(value) for name, value in named},
        **({} if weight == 1 else {"weight": int(weight) if weight.is_integer() else weight}),
    }


def objects(path: str) -> Iterator[dict[str, Any]]:
    """A file's events and drops, and then what it says of itself."""
    header: dict[str, Any] = {}
    probes: dict[int, Any] = {}
    for kind, time, count, contents in chunks(path):
        if kind == HEADER:
            header = contents[0]
            probes |= {probe["id"]: probe for probe in header["probes"]}
        elif kind == PROBES:
            probes |= {probe["id"]: probe for probe in contents[0]}
        elif kind == EVENTS:
            yield from (event(header, probes, stored) for stored in contents)
        elif kind == DROPS and count:
            yield {"type": "drops", **moment(header, time), "count": count}
        elif kind == END:
            yield {"type": "end", "part": header["part"], **contents[0]}


if __name__ == "__main__":
    for name in sys.argv[1:]:
        for each in objects(name):
            print(json.dumps(each))
