"""Tracers that the program attaches to itself."""

import os
import sys

from . import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import SimpleNamespace
    from typing import Self
else:
    SimpleNamespace = type(sys.implementation)


class Error(Exception):
    """A tracer has been refused, or cannot be read."""


class Row(SimpleNamespace):
    """One row of one of a tracer's tables."""

    table: str
    key: dict[str, bool | int | float | str | None]
    count: int
    estimate: int | None
    """What the count would have been without a sampler, if there was one."""
    value: int | float | dict[int | str, int | float] | None
    """A sum, minimum, maximum or mean; each bucket's count; or each percentile by name. None for a count."""
    others: int | None
    """If it is all the rows that `top=` has left out, how many those are."""
    estimated: int | float | dict[int | str, int | float] | None
    """What a sum, a mean or a histogram would have been without a sampler, if there was one."""


class Summary(SimpleNamespace):
    """The account of a tracer."""

    offered: int
    dropped: int
    errors: int
    stopped: str | None
    """Why it stopped, as in the command's JSON. None while it runs."""
    warnings: list[str]
    """What must be known to trust the results."""


def _rows(rows: "_native.Rows") -> list[Row]:
    return [
        Row(
            table=table,
            key=dict(key),
            count=count,
            estimate=estimate,
            value=dict(value) if isinstance(value, tuple) else value,
            estimated=dict(estimated) if isinstance(estimated, tuple) else estimated,
            others=others,
        )
        for table, key, count, estimate, value, estimated, others in rows
    ]


def _summary(account: "_native.Account") -> Summary:
    offered, dropped, errors, stopped, warnings = account
    return Summary(offered=offered, dropped=dropped, errors=errors, stopped=stopped, warnings=list(warnings))


class Tracer:
    """What `attach` returns. It runs until it is detached, its `with` block ends, or the program does."""

    def __init__(self, number: int) -> None:
        self._number = number
        self._pid = os.getpid()
        self._end: tuple[_native.Account, _native.Rows] | None = None

    def read(self, *, reset: bool = False) -> list[Row]:
        """Its rows, with every event so far. With `reset`, each event is in exactly one reading."""
        if self._end is None:
            return _rows(_native.read(self._own_number(), bool(reset)))
        account, rows = self._end
        self._end = (account, () if reset else rows)
        return _rows(rows)

    def set(self, changes: dict[str, str | float] | None = None, /, **more: str | float) -> None:
        """Changes options of its backends, and keeps its results: `set(every=10)`.

        Where two backends have a key, write `set({"BACKEND.KEY": value})`.
        """
        if self._end is not None:
            raise Error("the tracer has stopped")
        texts = {key: str(value) for key, value in {**(changes or {}), **more}.items()}
        if refusal := _native.set(self._own_number(), texts):
            raise Error(refusal)

    def summary(self) -> Summary:
        """Its account so far."""
        return _summary(_native.summary(self._own_number()) if self._end is None else self._end[0])

    def detach(self) -> Summary:
        """Stops it, flushes its backends and disarms its probes. It can still be read."""
        if self._end is None:
            self._end = _native.detach(self._own_number())
        return self.summary()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_: object) -> None:
        if self._pid == os.getpid():
            self.detach()

    def _own_number(self) -> int:
        if self._pid != os.getpid():
            raise Error(f"that tracer belongs to process {self._pid}; attach another in this one")
        return self._number


def attach(
    pipeline: str, *, duration: float | None = None, max_events: int | None = None, **settings: str | float
) -> Tracer:
    """Attaches a tracer: `PROBES | BACKEND key=value ... | BACKEND ...`.

    A D program is a backend too: `| script file=NAME.d`, or `| script text="..."`.

    It stops after `duration` seconds or `max_events` events, or past `max_overhead`: a percentage of one
    thread, 25 by default, or "off". The other `settings` are those of the command's `-x`, with True for one
    that takes no value. What it prints goes to standard output.
    """
    if duration is not None and not (isinstance(duration, int | float) and 0 < duration < 1 << 40):
        raise ValueError("duration must be a number of seconds above 0")
    if max_events is not None and not (isinstance(max_events, int) and 0 < max_events < 1 << 63):
        raise ValueError("max_events must be a whole number above 0")
    given = {
        name: "" if value is True else str(value) for name, value in settings.items() if value is not False
    }
    number = _native.attach(pipeline, duration and float(duration), max_events and int(max_events), given)
    if isinstance(number, str):
        raise Error(number)
    return Tracer(number)


def script(
    name: str,
    *arguments: str,
    duration: float | None = None,
    max_events: int | None = None,
    **settings: str | float,
) -> Tracer:
    """Attaches a ready script: `script("latency", "json:loads")`. It prints its results as it is detached.

    The limits and settings are those of `attach`.
    """
    options = [("ready", name), *(("arg", argument) for argument in arguments)]
    quoted = (f"{key}='" + value.replace("'", r"'\''") + "'" for key, value in options)
    return attach("| script " + " ".join(quoted), duration=duration, max_events=max_events, **settings)
