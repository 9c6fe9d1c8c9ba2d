"""Has a ^C while it forks, and says whether it noticed, with its filters of warnings as they were."""

import _thread
import os
import warnings

__import__("tracetap")

before = list(warnings.filters)
os.register_at_fork(after_in_parent=_thread.interrupt_main)
try:
    if os.fork() == 0:
        os._exit(0)
except KeyboardInterrupt:
    print(warnings.filters == before)
