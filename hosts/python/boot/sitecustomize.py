"""Loads tracetap as Python starts, when this folder is on PYTHONPATH, and then steps aside.

Under `tracetap -c` it waits for the tracers. Otherwise the host lies dormant until `tracetap -p`. Any
Python that the program starts may run this file, however old, so it keeps to syntax that all can read.
"""

import os
import sys

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_LIBRARY = os.path.dirname(_FOLDER)

sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _FOLDER]
sys.path.insert(0, _LIBRARY)
try:
    try:
        from tracetap import _native
    finally:
        sys.path.remove(_LIBRARY)
except ImportError as error:
    if "subinterpreter" not in str(error):
        sys.stderr.write("tracetap: " + sys.executable + " runs untraced: " + str(error) + "\n")
else:
    _client = os.environ.get("TRACETAP_CLIENT")
    if _client:
        # The command may keep its own program from running, but not one that the program has started.
        _is_child = os.environ.get("TRACETAP_PYTHON_CLIENT") == _client
        os.environ["TRACETAP_PYTHON_CLIENT"] = _client
        if not _native.connect() and not _is_child:
            os._exit(1)

# If the user has none, `site` passes over the ImportError, as it would have without us.
_ours = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError:
    sys.modules["sitecustomize"] = _ours
    raise
