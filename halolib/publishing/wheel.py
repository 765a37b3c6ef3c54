"""The wheel that a site offers: the halolib that built it, from a checkout or from a wheel."""

import shutil
import tempfile
from pathlib import Path

import halolib
from halolib.paths import resource
from halolib.publishing.pages import read_notebook, tagged, write_notebook

WHEEL_NAME = f"halolib-{halolib.__version__}-py3-none-any.whl"

#: What pyproject.toml puts in a wheel's ``resources``, which is all that is needed to make another.
_FILES = ("pyproject.toml", "README.md", "LICENSE", "_config.yml", "_toc.yml")
_FOLDERS = ("book", "data", "notebooks", "tests")


def sources() -> dict[str, Path]:
    """The files and folders that a wheel is made from, by their places in its project."""
    package = {"halolib": Path(halolib.__file__).parent}
    return package | {name: resource(name) for name in (*_FILES, *_FOLDERS)}


def write_wheel(folder: Path, *, solutions: bool = True) -> None:
    """Build the wheel in `folder`, with or without the solutions of the exercises."""
    from hatchling.builders.wheel import WheelBuilder

    ignore = shutil.ignore_patterns("resources", "__pycache__", "results", ".*")
    with tempfile.TemporaryDirectory(prefix="halolib-") as temporary:
        project = Path(temporary)
        for name, path in sources().items():
            if path.is_dir():
                shutil.copytree(path, project / name, ignore=ignore, copy_function=shutil.copyfile)
            else:
                shutil.copyfile(path, project / name)
        for path in () if solutions else project.glob("notebooks/*/*.ipynb"):
            notebook = read_notebook(path)
            notebook["cells"] = [cell for cell in notebook["cells"] if not tagged(cell, "solution")]
            write_notebook(notebook, path)
        folder.mkdir(parents=True, exist_ok=True)
        next(WheelBuilder(temporary).build(directory=str(folder), versions=["standard"]))
