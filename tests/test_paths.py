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
