"""Connects to the control socket of the process with this pid, and says how it is met."""

import re
import socket
import sys
from pathlib import Path

sockets = Path("/proc/net/unix").read_text(errors="replace")
name = re.search(rf"@(tracetap-control-{sys.argv[1]}-\w+)", sockets)[1]
with socket.socket(socket.AF_UNIX) as door:
    door.connect("\0" + name)
    print("greeted" if door.recv(1) else "hung up")
