"""Where the packaged files and the cache are."""

import contextlib
import functools
import hashlib
import io
import os
import pickle
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

_PACKAGE = Path(__file__).parent
_CACHE_BYTES = 2 * 2**30
_CHECKSUM_BYTES = 8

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


def file_hash(path: Path) -> str:
    """A file's SHA-256."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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
    hash the same from one process to the next. The least recently used results go first, and a
    damaged one is made again.
    """

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        call = (code_version(), function.__module__, function.__qualname__, args, kwargs)
        entry = cache_folder() / "computed" / f"{_digest(call)}.pickle"
        with contextlib.suppress(Exception):  # damage can make unpickling raise anything
            return _load(entry)
        result = function(*args, **kwargs)
        with contextlib.suppress(OSError):  # a full or read-only disk must not cost the result
            _store(result, entry)
        return result

    return wrapper


def _digest(call: object) -> str:
    pickled = io.BytesIO()
    pickler = pickle.Pickler(pickled)
    pickler.fast = True  # so that equal arguments give equal bytes, whether or not they are shared
    pickler.dump(call)
    return hashlib.sha256(pickled.getvalue()).hexdigest()[:32]


def _checksum(file: io.BufferedIOBase) -> bytes:
    """That of all but the first bytes of a cache entry, which are where it is kept."""
    import xxhash

    file.seek(_CHECKSUM_BYTES)
    return hashlib.file_digest(file, xxhash.xxh3_64).digest()  # type: ignore[arg-type]


def _load(entry: Path) -> Any:
    with entry.open("rb") as file:
        if file.read(_CHECKSUM_BYTES) != _checksum(file):
            raise ValueError(f"{entry} is damaged")
        file.seek(_CHECKSUM_BYTES)
        result = pickle.load(file)
    with contextlib.suppress(OSError):
        entry.touch()
    return result


def _store(result: object, entry: Path) -> None:
    with written_whole(entry) as partial, partial.open("w+b") as file:
        file.seek(_CHECKSUM_BYTES)
        pickle.dump(result, file, pickle.HIGHEST_PROTOCOL)
        checksum = _checksum(file)
        file.seek(0)
        file.write(checksum)
    newest_first = sorted(entry.parent.glob("[0-9a-f]*"), key=os.path.getmtime, reverse=True)
    total = 0
    for kept in newest_first:
        total += kept.stat().st_size
        if total > _CACHE_BYTES and kept != entry:
            kept.unlink()
