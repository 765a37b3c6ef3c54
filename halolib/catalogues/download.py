"""Public data: found in a local folder or downloaded once, and always checked by its hash."""

import csv
import functools
import hashlib
import os
import tempfile
from pathlib import Path

from halolib.paths import cache_folder, resource


class DownloadError(OSError):
    """A public file could not be fetched, or is not the file that the registry lists."""


@functools.cache
def registry() -> dict[tuple[str, str], dict[str, str]]:
    """The source and SHA-256 of every public file, by data set and file name."""
    with resource("data", "registry.csv").open(encoding="utf-8") as stream:
        return {(row["dataset"], row["file"]): row for row in csv.DictReader(stream)}


def fetch(dataset: str, name: str) -> Path:
    """The path of a public file: in the ``HALOLIB_DATA`` folder, in the cache, or downloaded to it.

    The folder is only ever read. A download reaches the cache only when whole and verified.
    """
    entry = registry()[dataset, name]
    if (folder := os.environ.get("HALOLIB_DATA")) and (
        local := Path(folder, dataset, name)
    ).exists():
        if _sha256(local) != entry["sha256"]:
            raise DownloadError(f"{local} is not the published file: its hash differs. Remove it.")
        return local
    path = cache_folder() / "data" / dataset / name
    if path.is_file() and _sha256(path) == entry["sha256"]:
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as scratch:
            download = _from_url if "://" in entry["source"] else _from_package
            for file in download(entry, Path(scratch)):
                if _sha256(file) != registry()[dataset, file.name]["sha256"]:
                    raise DownloadError("its hash is not the published file's")
                file.replace(path.with_name(file.name))
    except Exception as error:  # Each HTTP library has its own family of errors.
        raise DownloadError(
            f"Could not fetch {name} from {entry['source']}: {error}. Try again, or put the file "
            f"in DIR/{dataset}/ and pass --data DIR (or set HALOLIB_DATA)."
        ) from error
    return path


def _sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _from_url(entry: dict[str, str], scratch: Path) -> list[Path]:
    import pooch

    file = scratch / entry["file"]
    pooch.HTTPDownloader(timeout=30)(entry["source"], str(file), None)
    return [file]


def _from_package(entry: dict[str, str], scratch: Path) -> list[Path]:
    """The registered files in a Python source distribution, which is unpacked but never run."""
    import unearth

    requirement, sha256 = entry["source"].split("#sha256=")
    finder = unearth.PackageFinder(
        index_urls=os.environ.get("PIP_INDEX_URL", "").split(),
        no_binary=[requirement.split("==")[0]],
        ignore_compatibility=True,
    )
    if (package := finder.find_best_match(requirement).best) is None:
        raise DownloadError("the package index is out of reach, or does not list it")
    root = finder.download_and_unpack(
        package.link, scratch / "source", scratch, {"sha256": [sha256]}
    )
    return [file for file in root.rglob("*") if (entry["dataset"], file.name) in registry()]
