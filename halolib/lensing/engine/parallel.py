"""Run compiled kernels on every core, or tasks on a Dask cluster.

The kernels release the GIL, so plain threads use all the cores, in a script or in a notebook, with
no processes to start. Results come back in a fixed order, so no sum depends on who did the work.
"""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numba

T = TypeVar("T")
R = TypeVar("R")

#: Compile a function once, keep it on disk, and let the compiler reorder sums to vectorise them.
kernel = numba.njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "arcp", "nsz"}
)


def thread_count() -> int:
    """The cores to use: all that numba sees (NUMBA_NUM_THREADS), or one from inside a worker."""
    if threading.current_thread() is not threading.main_thread():
        return 1
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(thread_count())


def ordered_map(function: Callable[[T], R], items: Sequence[T], client: Any = None) -> Iterator[R]:
    """Yield `function(item)` for each item in order, with only a few results in memory at once.

    The work goes to the Dask `client` if there is one, and otherwise to this machine's threads.
    """
    submit: Callable[[T], Any]
    if client is not None:
        # As a task's result, the function's arrays travel once and are rebuilt if a worker dies.
        shared = client.submit(functools.partial, function, pure=False)
        submit = functools.partial(client.submit, _apply, shared, pure=False)
        window = 2 * max(sum(client.nthreads().values()), 1)
    elif thread_count() > 1 and len(items) > 1:
        pool: Any = _pool(os.getpid())
        submit, window = functools.partial(pool.submit, function), thread_count() + 1
    else:
        yield from map(function, items)
        return
    running: deque[Any] = deque()
    try:
        for item in items:
            running.append(submit(item))
            if len(running) >= window:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()


def _apply(function: Callable[[T], R], item: T) -> R:
    return function(item)


def over_rows(function: Callable[..., None], rows: int, work: int, *arguments: Any) -> None:
    """Call the kernel `function(first, last, *arguments)` on a share of `rows` in each thread.

    `work` is about how many nanoseconds it all takes; a small job is not worth waking a thread.
    """
    parts = max(min(thread_count(), work // 200_000, rows), 1)
    edges = [rows * part // parts for part in range(parts + 1)]
    others = [
        _pool(os.getpid()).submit(function, edges[part], edges[part + 1], *arguments)
        for part in range(1, parts)
    ]
    function(0, edges[1], *arguments)
    for future in others:
        future.result()
