"""Progress bars for long work, in a terminal or in JupyterLab."""

import os
import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")

#: Work that ends within this many seconds shows no bar.
DELAY = 2.0


def progress_bar(
    what: str, steps: Iterable[T] | None = None, total: int | None = None, *, shown: bool = True
) -> "tqdm[T]":
    """A bar that follows `steps`, or its own ``update``. A log or an executed page gets none."""
    in_jupyterlab = "JPY_SESSION_NAME" in os.environ
    watched = in_jupyterlab or (sys.stderr is not None and sys.stderr.isatty())
    return tqdm(steps, what, total, leave=False, delay=DELAY, disable=not (shown and watched))
