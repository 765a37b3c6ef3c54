"""The commands, run as a user would run them, on a tiny book."""

import json
import subprocess
import sys
from pathlib import Path

import nbformat
import psutil
import pytest
from astropy.table import Table

import halolib as hl
from halolib.catalogues import download, fallback
from halolib.cli import main
from halolib.errors import HalolibWarning
from halolib.publishing.outputs import hashes

AWKWARD = 'it\'s "{x}" {{y}} $HOME \\n <script>alert(1)</script>\n```'


def executions():
    return sorted(line.split()[0] for line in Path("executions.txt").read_text().splitlines())


@pytest.fixture
def offline(monkeypatch):
    def refuse(dataset, name):
        raise download.DownloadError("There is no network.")

    monkeypatch.setattr(fallback, "fetch", refuse)


def test_build_reruns_only_what_changed_and_keeps_the_last_good_book(book, offline, capsys):
    command = ["build", "--case-studies", "-p", "name", AWKWARD, "-p", "catalogue", "auto"]
    assert main(command) == 0
    assert "GAMA could not be fetched" in capsys.readouterr().err
    assert executions() == ["first", "first", "second"]
    site = Path("_build/html")
    front = (site / "index.html").read_text()
    first = (site / "notebooks/part/first.html").read_text()
    assert "GAMA could not be fetched" in front
    assert "<script>alert" not in front + first
    assert "10000000000000.0 mock" in first
    assert '<a href="second.html">onwards' in first
    assert "1000000000000000.0 mock" in (site / "notebooks/part/heavy.html").read_text()
    assert "notebooks/part/heavy.html" in (site / "book/case_studies.html").read_text()

    assert main(command) == 0
    assert "Rendering" not in capsys.readouterr().out
    assert executions() == ["first", "first", "second"]

    front_page = book.root / "book/index.md"
    front_page.write_text(front_page.read_text() + "\nA new sentence.\n")
    assert main(command) == 0
    assert "A new sentence." in (site / "index.html").read_text()
    good = hashes(site)

    assert main(["build", "-p", "fail", "true"]) == 1
    assert "first failed in cell 3 with ZeroDivisionError" in capsys.readouterr().err
    assert main(["build", "-p", "catalogue", "gama"]) == 1
    assert "There is no network" in capsys.readouterr().err
    assert hashes(site) == good

    (site / "CNAME").write_text("mine")
    assert main([*command[:1], *command[2:], "--edition", "paper"]) == 0
    assert executions() == ["first"] * 3 + ["second"] * 2
    assert not (site / "notebooks/part/heavy.html").exists()
    assert "built without them" in (site / "book/case_studies.html").read_text()
    assert (site / "CNAME").read_text() == "mine"


def test_run_writes_a_clean_notebook_a_page_and_tables(book, tmp_path, monkeypatch, capsys):
    # A kernelspec of the user's, with the same name, must not be used.
    decoy = tmp_path / "jupyter/kernels/python3/kernel.json"
    decoy.parent.mkdir(parents=True)
    decoy.write_text(json.dumps({"argv": ["false"], "display_name": "", "language": "python"}))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    Path("given.yml").write_text("mass: 1e14\nname: overridden")

    assert main(["run", "first", "-f", "given.yml", "-p", "name", AWKWARD]) == 0
    assert "Note: mind the <gap>" in capsys.readouterr().out
    assert sys.executable in Path("executions.txt").read_text()
    notebook = nbformat.read("out/first.ipynb", 4)
    nbformat.validate(notebook)
    assert notebook.cells[1].source.endswith(
        'mass = 1e14  # Msun\nshapes = ""  # a file\nfail = False  # whether to raise'
    )
    assert f"{AWKWARD!r} 100000000000000.0 mock\n" in [
        o.get("text") for o in notebook.cells[2].outputs
    ]
    assert json.loads(Path("out/first_table.ecsv").read_text())["name"] == AWKWARD
    text = Path("out/first.ipynb").read_text()
    assert not any(
        word in text for word in ("papermill", "UserWarning", "ipykernel_", str(tmp_path))
    )
    page = Path("out/first.html").read_text(encoding="utf-8").partition("<footer>")[0]
    assert "mind the &lt;gap&gt;" in page
    assert "<script>" not in page and "<a " not in page


def test_a_failure_stops_the_chapters_that_run_beside_it(book, capfd):
    slow = book.chapters["second"].path
    slow.write_text(
        slow.read_text().replace("with open", "import time; time.sleep(100)\\nwith open")
    )
    assert main(["build", "-j", "2", "-p", "fail", "true"]) == 1
    assert capfd.readouterr().err.startswith("halolib: first failed in cell 3")
    assert executions() == ["first"]
    assert not any("ipykernel" in str(child.cmdline()) for child in psutil.Process().children())
    assert not Path("_build").exists()


def test_a_changed_input_file_reruns_the_page(book):
    Path("tiles").mkdir()
    for content, runs in [("one", 1), (None, 1), ("two", 2)]:
        if content:
            Path("tiles/a.csv").write_text(content)
        assert main(["run", "first", "-p", "name", "tiles"]) == 0
        assert len(executions()) == runs


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run frist", "Did you mean 'first'"),
        ("run second -p sede 1", "Did you mean 'seed'"),
        ("run second -p mass 1", "second has no parameter 'mass'"),
        ("build -p masss 1", "Did you mean 'mass'"),
        ("build -p seed -1.5e0", "needs a whole number"),
        ("build -f absent.yml", "absent.yml"),
        ("build --edition papr", "Did you mean 'paper'"),
        ("build --data absent", "must name a folder"),
        ("run second -o ../source/notebooks/part --force", "is an input"),
        ("notebooks ../source/notebooks --force", "is an input"),
    ],
)
def test_a_mistake_is_refused_in_one_line_before_anything_runs(book, capsys, command, message):
    assert main(command.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(Path().iterdir())


def test_build_leaves_someone_elses_site_alone(book, capsys):
    Path("site/html").mkdir(parents=True)
    Path("site/html/index.html").write_text("mine")
    assert main(["build", "-o", "site"]) == 1
    assert "--force" in capsys.readouterr().err
    assert Path("site/html/index.html").read_text() == "mine"


def test_run_without_a_chapter_lists_them(book, capsys):
    assert main(["run"]) == 0
    listing = capsys.readouterr().out
    assert "second: Second\n    seed = 0  # for draws" in listing
    assert "heavy" in listing


def test_notebooks_are_copied_with_or_without_solutions_and_edits_survive(book, capsys):
    copy = Path("class/part/first.ipynb")
    assert main(["notebooks", "class"]) == 0
    assert "answer = 42" in copy.read_text()
    assert main(["notebooks", "class", "--no-solutions"]) == 0
    assert "answer = 42" not in copy.read_text()
    nbformat.validate(nbformat.read(copy, 4))

    copy.write_text(copy.read_text().replace("# Your answer", "my_work = 1"))
    assert main(["notebooks", "class"]) == 1
    assert "part/first.ipynb" in capsys.readouterr().err
    assert "my_work" in copy.read_text()
    assert main(["notebooks", "class", "--force"]) == 0
    assert "my_work" not in copy.read_text()


def test_help_imports_nothing_heavy():
    code = "import sys, halolib.cli as c; c._parser(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "yaml", "halolib.publishing"} & set(loaded)


def test_masses_are_the_librarys_and_never_overwrite_the_catalogue(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text = "group_id,ra,dec,zz\n7,10,0,.05\n7,10.05,0,.051\n7,10,.05,.0495\n7,10.1,0,nan\n"
    Path("in.csv").write_text(text)
    command = ["masses", "in.csv", "--column", "z=zz", "-o"]
    with pytest.warns(HalolibWarning):
        expected = hl.estimate_masses(
            hl.measure_groups(hl.read_galaxies("in.csv", columns={"z": "zz"}))
        )

    assert main([*command, "out.ecsv"]) == 0
    said = capsys.readouterr()
    assert "Read 4 galaxies, and dropped 1." in said.out
    assert said.err.startswith("Note: Dropped 1")
    masses = Table.read("out.ecsv")
    assert masses["log_m200c_calibrated"][0] == expected["log_m200c_calibrated"][0]

    assert main([*command, "out.ecsv", "--H0", "35"]) == 0
    doubled = Table.read("out.ecsv")["log_m200c_virial"][0] - masses["log_m200c_virial"][0]
    assert 10**doubled == pytest.approx(2)

    assert main([*command, "in.csv"]) == 1
    assert Path("in.csv").read_text() == text
