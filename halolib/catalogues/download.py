"""Public data: found in a local folder or downloaded once, and always checked by its hash."""

import ast
import csv
import email.utils
import functools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from halolib.paths import cache_folder, file_hash, resource, written_whole

_ATTEMPTS = 4
#: In seconds: the first pause between attempts, which then doubles, and the most that we will wait.
_PAUSE, _LONGEST_PAUSE = 0.5, 120
_TIMEOUT = 30
_PIP_SECTIONS = ("install", "global")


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
        if file_hash(local) != entry["sha256"]:
            raise DownloadError(f"{local} is not the published file: its hash differs. Remove it.")
        return local
    path = cache_folder() / "data" / dataset / name
    if path.is_file() and file_hash(path) == entry["sha256"]:
        return path
    try:
        _with_retries(_from_url if "://" in entry["source"] else _from_package, entry, path)
    except Exception as error:  # Each HTTP library has its own family of errors.
        raise DownloadError(
            f"Could not fetch {name} from {entry['source']}: {error}. Try again, or put the file "
            f"in DIR/{dataset}/ and pass --data DIR (or set HALOLIB_DATA)."
        ) from error
    return path


def _with_retries(download: Callable[..., None], entry: dict[str, str], path: Path) -> None:
    for attempt in range(_ATTEMPTS):
        try:
            return download(entry, path)
        except Exception as error:
            pause = _pause_after(error, _PAUSE * 2**attempt)
            if pause is None or attempt == _ATTEMPTS - 1:
                raise
            if pause > _LONGEST_PAUSE:
                raise DownloadError(f"the server asks us to wait {pause:.0f} s") from error
            time.sleep(pause)


def _pause_after(error: Exception, usual: float) -> float | None:
    """How long to wait before trying again, or None if that cannot help."""
    if isinstance(error, DownloadError | PermissionError | ValueError):  # as for a wrong hash
        return None
    if (response := getattr(error, "response", None)) is None:
        return usual
    if response.status_code < 500 and response.status_code not in (408, 429):
        return None
    asked = response.headers.get("Retry-After", "").strip()
    if date := email.utils.parsedate_tz(asked):
        return max(usual, email.utils.mktime_tz(date) - time.time())
    return max(usual, float(asked)) if asked.isdecimal() else usual


def _from_url(entry: dict[str, str], path: Path) -> None:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(timeout=_TIMEOUT)
    pooch.retrieve(entry["source"], entry["sha256"], path.name, path.parent, downloader=downloader)


def _pip_settings() -> dict[str, str]:
    """pip's options for installing, from its files and the environment, as pip reports them."""
    command = [sys.executable, "-m", "pip", "config", "list"]
    listed = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    found = dict(line.split("=", 1) for line in listed.splitlines() if "=" in line)
    settings = {}
    for option in ("index-url", "extra-index-url", "trusted-host", "cert"):
        values = [os.environ.get(f"PIP_{option.upper().replace('-', '_')}")]  # pip may be absent
        values += [ast.literal_eval(found.get(f"{part}.{option}", "''")) for part in _PIP_SECTIONS]
        settings[option] = next(filter(None, values), "")
    return settings


def _raise_if_busy(response: Any) -> None:
    """The package finder would take a busy index for one that lacks the package."""
    if response.status_code >= 500 or response.status_code in (408, 429):
        response.raise_for_status()


def _from_package(entry: dict[str, str], path: Path) -> None:
    """The registered files in a Python source distribution, which is unpacked but never run."""
    import ssl

    import unearth
    from unearth.auth import MultiDomainBasicAuth
    from unearth.fetchers import PyPIClient

    requirement, sha256 = entry["source"].split("#sha256=")
    pip = _pip_settings()
    client = PyPIClient(
        trusted_hosts=pip["trusted-host"].split(),
        verify=ssl.create_default_context(cafile=pip["cert"]) if pip["cert"] else True,
        timeout=_TIMEOUT,
        event_hooks={"response": [_raise_if_busy]},
    )
    finder = unearth.PackageFinder(
        client,  # type: ignore[arg-type]
        index_urls=pip["index-url"].split(),
        no_binary=[requirement.split("==")[0]],
        ignore_compatibility=True,
    )
    for url in pip["extra-index-url"].split():
        finder.add_index_url(url)
    client.auth = MultiDomainBasicAuth(
        prompting=False, index_urls=[source["url"] for source in finder.sources]
    )
    with client, tempfile.TemporaryDirectory(prefix="halolib-") as scratch:
        if (package := finder.find_best_match(requirement).best) is None:
            raise DownloadError("the package index does not list it")
        try:
            root = finder.download_and_unpack(
                package.link, Path(scratch, "source"), scratch, {"sha256": [sha256]}
            )
        except unearth.HashMismatchError as error:
            raise DownloadError("its hash is not the published package's") from error
        for file in root.rglob("*"):
            if listed := registry().get((entry["dataset"], file.name)):
                if file_hash(file) != listed["sha256"]:
                    raise DownloadError("its hash is not the published file's")
                with written_whole(path.with_name(file.name)) as partial:
                    shutil.copyfile(file, partial)
