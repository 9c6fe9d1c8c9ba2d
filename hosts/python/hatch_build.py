"""Fills the wheel: the package, the command, and the command's parts, where it looks for them in a prefix.

They are built here, unless TRACETAP_BUILT names the `release` folder of a finished build.
"""

import contextlib
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.builders.wheel import WheelBuilderConfig


def build(root: Path) -> tuple[Path, Path]:
    """The command, and the folder of its parts."""
    if not all(map(shutil.which, ["cargo", "cc", "make"])):
        raise SystemExit(
            "tracetap is built with cargo, cc and make: please install them (Rust 1.89 or later)."
        )
    # The path is relative, since make cannot name one that has a space.
    parts = Path("target/wheel-parts")
    shutil.rmtree(root / parts, ignore_errors=True)
    bare = os.environ | {"TRACETAP_BUNDLE": "0"}
    with contextlib.ExitStack() as stack:
        # pip shows nothing of a build until it has failed, and this one takes minutes.
        terminal = None
        with contextlib.suppress(OSError):
            terminal = stack.enter_context(open("/dev/tty", "wb"))
        for command in [f"make parts LIB={parts}", "cargo build --release --locked -p tracetap"]:
            subprocess.run(command.split(), cwd=root, env=bare, check=True, stdout=terminal, stderr=terminal)
    return root / os.environ.get("CARGO_TARGET_DIR", "target") / "release/tracetap", root / parts


def files(folder: Path, place: str) -> dict[str, str]:
    """Each file's place in the wheel. What an interpreter has compiled for itself there is left out."""
    names = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    wanted = [name for name in names if {"__pycache__", "shims"}.isdisjoint(name.parts)]
    return {str(folder / name): f"{place}/{name}" for name in wanted}


class Hook(BuildHookInterface[WheelBuilderConfig]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if given := os.environ.get("TRACETAP_BUILT"):
            command, parts = Path(given, "tracetap"), Path(given, "lib")
            for notices in Path(given).glob("THIRD-PARTY-LICENSES"):
                build_data["extra_metadata"][str(notices)] = notices.name
        else:
            command, parts = build(Path(self.root))

        # The host finds the interpreter's functions and layouts as it runs, so it has no ABI of Python's.
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")
        build_data["pure_python"] = False

        build_data["force_include"] = files(parts / "python/tracetap", "tracetap")
        build_data["shared_scripts"] = {str(command): "tracetap"}
        for part in ["perl", "python", "tracetap", "tracetap_elixir"]:
            build_data["shared_data"] |= files(parts / part, f"lib/tracetap/{part}")
