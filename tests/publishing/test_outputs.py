import shutil

import pytest

from halolib.errors import InputError
from halolib.publishing.outputs import Destination, hashes


@pytest.fixture
def deliver(tmp_path_factory, tmp_path):
    def deliver(files, **options):
        ready = tmp_path_factory.mktemp("ready")
        for name, text in files.items():
            (ready / name).write_text(text)
        Destination(tmp_path, "job", **options).deliver(ready)

    return deliver


def test_a_stale_file_goes_unless_it_was_edited_or_is_now_an_input(deliver, tmp_path):
    deliver({"stale": "1", "edited": "1", "input": "1", "kept": "1"})
    (tmp_path / "edited").write_text("mine")
    deliver({"kept": "2"}, inputs=(tmp_path / "input",))
    left = {path.name: path.read_text() for path in tmp_path.glob("[!.]*")}
    assert left == {"edited": "mine", "input": "1", "kept": "2"}


def test_an_earlier_output_that_is_now_an_input_is_never_replaced(deliver, tmp_path):
    deliver({"table": "1"})
    with pytest.raises(InputError, match="is an input"):
        deliver({"table": "2"}, inputs=(tmp_path / "table",), force=True)
    assert (tmp_path / "table").read_text() == "1"


def test_a_full_disk_leaves_the_old_files_whole(deliver, tmp_path, monkeypatch):
    deliver({"a": "1", "b": "1"})
    before, copy = hashes(tmp_path), shutil.copyfile

    def fill_up(source, target):
        if target.endswith("b"):
            raise OSError("No space left on device")
        copy(source, target)

    monkeypatch.setattr(shutil, "copyfile", fill_up)
    with pytest.raises(OSError, match="No space"):
        deliver({"a": "2", "b": "2"})
    assert hashes(tmp_path) == before
