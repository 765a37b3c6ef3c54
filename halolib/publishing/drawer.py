"""A second process that renders a page's figures while its kernel goes on computing.

`plots.drawing.later` pickles a call that returns HTML, and displays a mark in its place.
"""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

_MARK = re.compile(r"<drawing (\d+)>")
_PROGRAM = """\
import gc, os, pathlib, pickle, sys
gc.set_threshold(100_000)
import halolib.plots.drawing, matplotlib.backends.backend_pdf
for line in sys.stdin:
    call = pathlib.Path(sys.argv[1], line.strip())
    try:
        call.with_suffix(".html").write_text(pickle.loads(call.read_bytes())(), "utf-8")
    except Exception as error:
        call.with_suffix(".error").write_text(f"{type(error).__name__}: {error}", "utf-8")
os._exit(0)
"""


class Drawer(subprocess.Popen[bytes]):
    """Makes the calls that a kernel with this `environment` leaves in ``HALOLIB_DRAWINGS``."""

    def __init__(self, environment: dict[str, str]) -> None:
        self.folder = Path(environment["HALOLIB_DRAWINGS"])
        super().__init__(
            [sys.executable, "-P", "-c", _PROGRAM, self.folder],
            env=os.environ | environment | {"MPLBACKEND": "agg"},
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
        )

    def begin(self, cell: dict[str, Any]) -> None:
        """Start on the figures of a cell that has just run."""
        assert self.stdin is not None
        for output in cell["outputs"]:
            if mark := _mark(output):
                with contextlib.suppress(BrokenPipeError):  # `fill` reports it
                    self.stdin.write(f"{mark[1]}\n".encode())

    def fill(self, output: dict[str, Any]) -> str:
        """Let the process finish, and put the figure in place of its mark, or return why not."""
        mark = _mark(output)
        if mark is None:
            return ""
        if self.returncode is None:
            self.communicate()
        drawn, error = (self.folder / f"{mark[1]}.{kind}" for kind in ("html", "error"))
        if not drawn.exists():
            return error.read_text("utf-8") if error.exists() else "Python died"
        output["data"]["text/html"] = mark.string.replace(mark[0], drawn.read_text("utf-8"))
        return ""


def _mark(output: dict[str, Any]) -> re.Match[str] | None:
    return _MARK.search(output.get("data", {}).get("text/html", ""))
