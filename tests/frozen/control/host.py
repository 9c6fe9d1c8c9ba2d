"""A host of another release, for `tracetap -c`: it says what a file holds, and ends once it is answered."""

import os
import socket
import sys
from pathlib import Path

with socket.socket(socket.AF_UNIX) as command:
    command.connect(os.environ["TRACETAP_CLIENT"])
    command.sendall(Path(sys.argv[1]).read_bytes())
    command.recv(1 << 16)
