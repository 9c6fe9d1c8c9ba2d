"""Its child has a ^C while a permanent tracer is being started there, and says whether it noticed.

The tracer's script is in a pipe. So the parent knows when the child is at that, and the child waits for it.
"""

import os
import signal
import tempfile

__import__("tracetap")

with tempfile.TemporaryDirectory() as folder:
    script = os.path.join(folder, "script.d")
    os.mkfifo(script)
    os.environ["TRACETAP_TRACER"] = f'| script file="{script}"'
    os.register_at_fork(after_in_child=lambda: sum(number for number in range(10)))
    try:
        child = os.fork()
        if child == 0:
            sum(number for number in range(10))
            os._exit(0)
    except KeyboardInterrupt:
        print("noticed", flush=True)
        os._exit(0)
    with open(script, "w") as pipe:
        os.kill(child, signal.SIGINT)
        # It may be read more than once.
        os.remove(script)
        with open(script, "w") as file:
            file.write("BEGIN {}")
        pipe.write("BEGIN {}")
    os.waitpid(child, 0)
