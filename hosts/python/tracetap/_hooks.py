"""The part of the host that is simplest in Python. The native part calls these functions by name."""

import atexit
import gc
import os
import sys

from . import _native
from ._survey import functions, loaded_modules, neighbours, runs_as_main

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

__all__ = ["arm", "functions", "install", "loaded_modules", "neighbours", "runs_as_main"]

_NAME = "tracetap"
# The ids that sys.monitoring has not set aside for debuggers, coverage, profilers and optimizers.
_TOOLS = (4, 3)


def _backend_folder() -> str:
    """The wheel's package has its own stock backends. Among the command's parts they are shared."""
    package = os.path.dirname(os.path.abspath(__file__))
    own = os.path.join(package, "backends")
    return own if os.path.isdir(own) else os.path.normpath(os.path.join(package, "../../tracetap/priv"))


def install() -> None:
    # The native part changes what execve hashes to.
    takes_descriptor = os.execve in os.supports_fd
    os.supports_fd.discard(os.execve)
    try:
        _native.install(sys.modules[__name__], os.fsencode(_backend_folder()))
    finally:
        if takes_descriptor:
            os.supports_fd.add(os.execve)
    os.register_at_fork(after_in_child=_native.forked)
    atexit.register(_native.exiting)
    _native.begin()


def arm(entries: bool, returns: bool, lines: bool, collections: bool, imports: bool) -> str | None:
    """Sets the hooks that are wanted, and clears the others. Returns why it cannot, if it cannot."""
    if collections != (_native.on_collection in gc.callbacks):
        (gc.callbacks.append if collections else gc.callbacks.remove)(_native.on_collection)
    _arm_imports(imports)
    return _arm_calls(entries, returns, lines)


def _arm_imports(wanted: bool) -> None:
    machinery = vars(sys.modules["_frozen_importlib"])
    present = machinery["_find_and_load"]
    is_ours = type(present) is type(len)
    if wanted != is_ours:
        machinery["_find_and_load"] = _native.watching_imports(present) if wanted else present.__self__


def _arm_calls(entries: bool, returns: bool, lines: bool) -> str | None:
    if sys.version_info >= (3, 12):
        monitoring, events = sys.monitoring, sys.monitoring.events
        hooks: dict[int, tuple[bool, Callable[..., object]]] = {
            events.PY_START: (entries, _native.on_start),
            events.PY_RESUME: (entries, _native.on_start),
            events.PY_THROW: (entries, _native.on_throw),
            events.PY_RETURN: (returns, _native.on_end),
            events.PY_YIELD: (returns, _native.on_end),
            # Without this a closed generator may not be entered, so tracers would affect each other.
            events.PY_UNWIND: (entries, _native.on_unwind),
            events.LINE: (lines, _native.on_line),
        }
        wanted = sum(event for event, (is_wanted, _) in hooks.items() if is_wanted)
        owners = {monitoring.get_tool(tool): tool for tool in reversed(_TOOLS)}
        if _NAME not in owners:
            if not wanted:
                return None
            if None not in owners:
                return f"sys.monitoring has no id left for tracetap: the others belong to {list(owners)}"
            owners[_NAME] = owners[None]
            monitoring.use_tool_id(owners[_NAME], _NAME)
            for event, (_, callback) in hooks.items():
                monitoring.register_callback(owners[_NAME], event, callback)
        monitoring.set_events(owners[_NAME], wanted)
        if wanted:
            # A new tracer may want the functions that had been disabled.
            monitoring.restart_events()
        else:
            for event in hooks:
                monitoring.register_callback(owners[_NAME], event, None)
            monitoring.free_tool_id(owners[_NAME])
    return None
