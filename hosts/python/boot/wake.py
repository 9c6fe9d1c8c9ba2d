"""What `tracetap -p` has a running Python 3.14 execute: it loads the host, which then listens."""

import ctypes
import os
import sys

_THREAD_STATE_BYTES = 832


def _own_path() -> str:
    """A script that is run this way is not told its name, but the request is still in the thread's state."""
    state = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_Get", ctypes.pythonapi))()
    texts = ctypes.string_at(state, _THREAD_STATE_BYTES).split(b"\0")
    return os.fsdecode(next(text for text in texts if text.endswith(b"/boot/wake.py")))


_folder = os.path.dirname(os.path.dirname(_own_path()))
sys.path.insert(0, _folder)
try:
    __import__("tracetap")
finally:
    sys.path.remove(_folder)
