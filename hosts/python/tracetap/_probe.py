"""Probes that the program declares."""

from . import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    Declaration = tuple[tuple[tuple[str, type], ...], Callable[[], bool], Callable[..., None]]

_declared: "dict[tuple[str, str], Declaration]" = {}


class Probe:
    """The probe `provider:::name`. Each keyword names an argument and gives its type.

        order_placed = tracetap.Probe("shop", "order_placed", item=str, price=int)

        if order_placed.enabled():
            order_placed.fire(order.item, total(order))

    Declaring it again, as a reloaded module does, gives the same probe.
    """

    __slots__ = ("enabled", "fire")

    enabled: "Callable[[], bool]"
    """Whether some tracer wants the probe. Ask first, and the arguments are not computed while it is off."""
    fire: "Callable[..., None]"
    """Fires the probe, with a value for each argument in order. It does nothing while the probe is off."""

    def __init__(self, provider: str, name: str, /, **arguments: type) -> None:
        for argument, kind in arguments.items():
            if not isinstance(kind, type):
                raise TypeError(f"{argument}={kind!r}: give a class, such as int, str or object")
        shape = tuple(arguments.items())
        if (provider, name) not in _declared:
            _declared.setdefault((provider, name), (shape, *_native.declare(provider, name, shape)))
        known, self.enabled, self.fire = _declared[provider, name]
        if _signature(known) != _signature(shape):
            raise ValueError(f"{provider}:::{name} is already declared, with ({_signature(known)})")


def _signature(shape: tuple[tuple[str, type], ...]) -> str:
    return ", ".join(f"{argument}={kind.__name__}" for argument, kind in shape)
