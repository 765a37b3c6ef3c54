"""Put finished files in the user's folder, without losing anything of theirs.

Files are made elsewhere and moved in only when all are ready. A hidden record in the folder holds
the hash of each file that was put there, so a file is replaced or removed only while it is ours.
"""

import json
import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from halolib.errors import InputError
from halolib.paths import file_hash


def hashes(folder: Path) -> dict[str, str]:
    """The hash of each file under `folder`, by its relative path."""
    files = sorted(filter(Path.is_file, folder.rglob("*")))
    return {file.relative_to(folder).as_posix(): file_hash(file) for file in files}


@dataclass(frozen=True)
class _Record:
    """The `stamp` of the last delivery, and the hash of each of its `files`."""

    stamp: str = ""
    files: dict[str, str] = field(default_factory=dict)
    damaged: bool = False


@dataclass(frozen=True)
class Destination:
    """A `folder` to which the job named `owner` writes.

    With `force`, files that the user made or edited may be replaced. `inputs` never are.
    """

    folder: Path
    owner: str
    inputs: tuple[Path, ...] = ()
    force: bool = False

    @property
    def _record_file(self) -> Path:
        return self.folder / f".halolib-{self.owner}.json"

    def _record(self) -> _Record:
        try:
            stored = json.loads(self._record_file.read_bytes())
            return _Record(stored["stamp"], dict(stored["files"]))
        except (FileNotFoundError, NotADirectoryError):
            return _Record()
        except (ValueError, KeyError, TypeError):
            return _Record(damaged=True)

    def _holds(self, name: str, *digests: str | None) -> bool:
        return (self.folder / name).is_file() and file_hash(self.folder / name) in digests

    def _is_input(self, path: Path) -> bool:
        return any(path.samefile(source) for source in self.inputs)

    def is_current(self, stamp: str) -> bool:
        """Whether the last delivery had this `stamp`, and its files are all still as they were."""
        record = self._record()
        return record.stamp == stamp and all(map(self._holds, record.files, record.files.values()))

    def check(self, names: Iterable[str], new: dict[str, str] | None = None) -> None:
        """Refuse if writing these files would lose something. `new` has their hashes, if known."""
        record = self._record()
        theirs = []
        for name in names:
            path = self.folder / name
            blocked = next((parent for parent in path.parents if parent.is_file()), None)
            if blocked or path.is_dir():
                raise InputError(f"{blocked or path} is in the way. Choose another folder.")
            if path.exists() and self._is_input(path):
                raise InputError(f"{path} is an input of this run. Choose another folder.")
            ours = self._holds(name, record.files.get(name), (new or {}).get(name))
            if path.exists() and not ours:
                theirs.append(name)
        # With a damaged record, only the new files can show that the old ones are ours.
        if not theirs or self.force or (record.damaged and new is None):
            return
        listed = ", ".join(theirs[:5]) + (" and others" if len(theirs) > 5 else "")
        whose = "may have edited, as its record is damaged" if record.damaged else "made or edited"
        raise InputError(
            f"{self.folder} holds files that you {whose} ({listed}), so nothing was written. "
            "Choose another folder, or replace them with --force."
        )

    def deliver(self, ready: Path, stamp: str = "") -> list[Path]:
        """Copy in the files under `ready`, and remove those that only the last delivery had."""
        new = hashes(ready)
        self.check(new, new)
        old = self._record().files
        stale = [name for name in old if name not in new and self._holds(name, old[name])]
        self.folder.mkdir(parents=True, exist_ok=True)
        # Copying can fail, on a full disk say, so it comes first. Only renames touch the old files.
        with tempfile.TemporaryDirectory(prefix=".halolib-", dir=self.folder) as temporary:
            copy = shutil.copytree(ready, Path(temporary, "new"), copy_function=shutil.copyfile)
            (copy / self._record_file.name).write_text(json.dumps({"stamp": stamp, "files": new}))
            for name in [*new, self._record_file.name]:
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (copy / name).replace(self.folder / name)
        for name in stale:
            if not self._is_input(self.folder / name):
                (self.folder / name).unlink()
        return [self.folder / name for name in new]
