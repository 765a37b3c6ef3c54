"""Where the packaged files and the cache are."""

import contextlib
import functools
import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

_PACKAGE = Path(__file__).parent
_CACHE_LIMIT = "2G"

P = ParamSpec("P")
T = TypeVar("T")


def resource(*parts: str) -> Path:
    """A path under ``notebooks``, ``book`` or ``data``, in a wheel or in a checkout."""
    packaged = _PACKAGE / "resources"
    return (packaged if packaged.is_dir() else _PACKAGE.parent).joinpath(*parts)


def cache_folder() -> Path:
    """The folder named by ``HALOLIB_CACHE``, or else the user's cache folder."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("HALOLIB_CACHE") or user_cache_path("halolib"))


@contextlib.contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yield a scratch path, for a file or a folder, that becomes `path` if nothing goes wrong."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".halolib-") as scratch:
        partial = Path(scratch, path.name)
        yield partial
        partial.replace(path)


@functools.cache
def code_version() -> str:
    """A hash of the library's source and published numbers."""
    files = [*_PACKAGE.rglob("*.py"), *resource("data").rglob("*")]
    digest = hashlib.sha256()
    for file in sorted(filter(Path.is_file, files)):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


def cached(function: Callable[P, T]) -> Callable[P, T]:
    """Keep a function's results on disk, by its arguments and the code's version.

    Give it plain arguments (numbers, strings, frozen dataclasses): a cosmology or a table does not
    hash the same from one process to the next. The least recently used results go first.
    """

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        from joblib import Memory

        memory = Memory(cache_folder() / "computed", verbose=0)
        stored = memory.cache(_call, ignore=["function"])
        key = (code_version(), function.__module__, function.__qualname__)
        if not stored.check_call_in_cache(function, key, args, kwargs):
            memory.reduce_size(bytes_limit=_CACHE_LIMIT)
        return stored(function, key, args, kwargs)

    return wrapper


def _call(function: Callable[..., T], key: tuple[str, ...], args: Any, kwargs: Any) -> T:
    return function(*args, **kwargs)
