"""Calls `work` in each kind of child process, with the name of the kind."""

import multiprocessing
import os
import subprocess
import sys


def work(kind):
    return kind


if __name__ == "__main__":
    if sys.argv[1:]:
        sys.exit(not work(sys.argv[1]))
    for method in ("fork", "spawn", "forkserver"):
        # Leaving the block ends the workers with SIGTERM.
        with multiprocessing.get_context(method).Pool(2) as pool:
            pool.map(work, [method] * 10)
    subprocess.run([sys.executable, __file__, "subprocess"], check=True, preexec_fn=os.getpid)
    if (child := os.fork()) == 0:
        work("before exec")
        os.environ["PATH"] = "/nowhere:" + os.path.dirname(sys.executable)
        os.execlp(os.path.basename(sys.executable), sys.executable, __file__, "after exec")
    os.waitpid(child, 0)
    work("parent")
