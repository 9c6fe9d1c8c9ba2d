"""Runs two gunicorn workers, and prints their answers. The argument is a file for the peak of memory."""

import re
import socket
import subprocess
import sys
import time
from pathlib import Path

SOCKET = "shop.sock"


def is_listening() -> bool:
    with socket.socket(socket.AF_UNIX) as client:
        return client.connect_ex(SOCKET) == 0


def get(path: str) -> bytes:
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(SOCKET)
        client.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        return client.makefile("rb").read().partition(b"\r\n\r\n")[2]


def kilobytes(process: Path) -> int:
    is_server = b"gunicorn" in (process / "cmdline").read_bytes().split(b"\0")
    sizes = re.findall(r"VmRSS:\s*(\d+)", (process / "status").read_text())
    return int(sizes[0]) if is_server and sizes else 0


with subprocess.Popen(
    [sys.executable, "-m", "gunicorn", "-w2", f"-bunix:{SOCKET}", "wsgi_shop:app"]
) as server:
    try:
        while server.poll() is None and not is_listening():
            time.sleep(0.01)
        for number in range(200):
            print(get(f"/order/{number}"))
        Path(sys.argv[1]).write_text(f"{max(map(kilobytes, Path('/proc').glob('[0-9]*')))}\n")
    finally:
        server.terminate()
sys.exit(server.returncode)
