"""What `tracetap -p` has a running Python 3.14 execute: it loads the host, which then listens."""

import os
import sys


def _load() -> None:
    # A script that is run this way has no __file__.
    folder = os.path.dirname(os.path.dirname(_load.__code__.co_filename))
    sys.path.insert(0, folder)
    try:
        __import__("tracetap")
    finally:
        sys.path.remove(folder)


_load()
