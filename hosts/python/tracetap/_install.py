"""Makes the native part this process's host. After this it runs no Python code of its own."""

import atexit
import gc
import os

from . import _native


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
        _native.install(gc.callbacks, os.fsencode(_backend_folder()))
    finally:
        if takes_descriptor:
            os.supports_fd.add(os.execve)
    os.register_at_fork(
        before=_native.forking, after_in_parent=_native.has_forked, after_in_child=_native.forked
    )
    atexit.register(_native.exiting)
    _native.begin()
