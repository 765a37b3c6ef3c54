import numpy as np
import pytest

from halolib import paths


def test_results_are_kept_until_the_arguments_or_the_code_change(tmp_path, monkeypatch):
    monkeypatch.setenv("HALOLIB_CACHE", str(tmp_path))
    calls = []

    @paths.cached
    def square(x):
        calls.append(x)
        return x * x

    assert [square(2), square(2), square(3)] == [4, 4, 9]
    monkeypatch.setattr(paths, "code_version", lambda: "newer")
    assert square(2) == 4
    assert calls == [2, 3, 2]


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-500], lambda data: data[:4000] + b"?" + data[4001:]],
    ids=["empty", "truncated", "one byte changed"],
)
def test_a_damaged_entry_is_made_again(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("HALOLIB_CACHE", str(tmp_path))
    calls = []

    @paths.cached
    def numbers():
        calls.append(1)
        return np.arange(1000.0)

    numbers()
    (entry,) = tmp_path.rglob("*.pickle")
    entry.write_bytes(damage(entry.read_bytes()))
    for _ in range(2):
        assert np.array_equal(numbers(), np.arange(1000))
    assert len(calls) == 2
    assert numbers().flags.writeable


def test_the_cache_keeps_to_its_size(tmp_path, monkeypatch):
    monkeypatch.setenv("HALOLIB_CACHE", str(tmp_path))
    monkeypatch.setattr(paths, "_CACHE_BYTES", 20_000)
    for value in range(5):
        paths.cached(np.full)(1000, float(value))
    assert len(list(tmp_path.rglob("*.pickle"))) == 2
