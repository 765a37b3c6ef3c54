"""The book's pages. A page is a notebook plus parameters; a case study is a second such page."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from halolib.errors import InputError
from halolib.publishing.parameters import (
    Parameter,
    Settings,
    declared_parameters,
    entries,
    read_settings,
    require_known,
)

Notebook = dict[str, Any]

#: A Markdown link to another page of the book.
LINK = re.compile(
    r"\[(?P<words>[^][]+)\]\((?P<document>[\w./-]+)(?P<suffix>\.md|\.ipynb)(?P<anchor>#[\w-]+|)\)"
)


def read_notebook(path: Path) -> Notebook:
    """A notebook as plain data, with each cell's source as one string."""
    try:
        notebook = json.loads(path.read_bytes())
        for cell in notebook["cells"]:
            cell["source"] = "".join(cell["source"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a Jupyter notebook: {error}") from None
    return notebook


def write_notebook(notebook: Notebook, path: Path) -> None:
    """Write a notebook, making its folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(notebook, indent=1) + "\n", encoding="utf-8")


def shown(notebook: Notebook, kind: str) -> list[Any]:
    """What the notebook's cells displayed with this media type, in order."""
    outputs = (output for cell in notebook["cells"] for output in cell.get("outputs", ()))
    return [output["data"][kind] for output in outputs if kind in output.get("data", {})]


def tagged(cell: dict[str, Any], tag: str) -> bool:
    """Whether a notebook cell carries `tag`."""
    return tag in cell["metadata"].get("tags", ())


@dataclass(frozen=True)
class Page:
    """The notebook at `path` with some parameters changed.

    A case study has its own `heading`, and may have a `summary` of its data. A `strict` page fails
    if one of its checked statements is false, or if the solution of an exercise fails.
    """

    name: str
    path: Path
    changed: dict[str, Any] = field(default_factory=dict)
    heading: str = ""
    summary: str = ""
    strict: bool = False

    @cached_property
    def declared(self) -> dict[str, Parameter]:
        """The parameters in the notebook's parameters cell."""
        cells = read_notebook(self.path)["cells"]
        return declared_parameters(
            next((c["source"] for c in cells if tagged(c, "parameters")), "")
        )

    @property
    def values(self) -> dict[str, Any]:
        """Every parameter's value for this page."""
        return {name: p.default for name, p in self.declared.items()} | self.changed

    @property
    def title(self) -> str:
        """The page's first heading."""
        first = read_notebook(self.path)["cells"][0]["source"]
        return self.heading or first.partition("\n")[0].lstrip("# ")

    @property
    def document(self) -> str:
        """Where the page is in the book. A case study is beside its chapter, so its links hold."""
        return f"notebooks/{self.path.parent.name}/{self.name}"

    @property
    def link(self) -> str:
        """A Markdown link to the page, from anywhere in the book."""
        return f"[{self.title}](/{self.document}.ipynb)"

    @property
    def inputs(self) -> list[Path]:
        """The files and folders that the parameters name."""
        paths = [os.path.expanduser(text) for text in _strings(self.values)]  # noqa: PTH111
        return [Path(path) for path in paths if os.path.exists(path)]  # noqa: PTH110

    def with_settings(self, settings: Settings) -> "Page":
        """This page with more parameters changed. A wrong name or type is refused."""
        changed = dict(self.changed)
        for name, written in settings.items():
            require_known(name, self.declared, f"{self.name} has no parameter")
            try:
                changed[name] = self.declared[name].parse(written)
            except InputError as error:
                raise InputError(f"{self.name}: {error}") from None
        return replace(self, changed=changed)

    def notebook(self) -> Notebook:
        """The notebook to execute, whose parameters cell shows the values that are used."""
        notebook = read_notebook(self.path)
        cells = notebook["cells"]
        if any(self.declared[name].default != value for name, value in self.changed.items()):
            cell = next(cell for cell in cells if tagged(cell, "parameters"))
            cell["source"] = "\n".join(self.declared[k].line(v) for k, v in self.values.items())
        if self.heading:
            chapter, _, rest = cells[0]["source"].partition("\n")
            cells[0]["source"] = (
                f"# {self.heading}\n\n*A case study: the chapter "
                f"[{chapter.lstrip('# ')}]({self.path.name}), run with other parameters.* "
                f"{self.summary}\n{rest}"
            )
        return notebook


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


@dataclass(frozen=True)
class Book:
    """The sources under `root`: ``_config.yml``, ``_toc.yml``, ``notebooks/`` and ``book/``."""

    root: Path

    def contents(self) -> dict[str, Any]:
        """The table of contents."""
        return yaml.safe_load((self.root / "_toc.yml").read_bytes())

    @cached_property
    def chapters(self) -> dict[str, Page]:
        """The chapters by name, in reading order."""
        files = [name for name in _strings(self.contents()) if name.startswith("notebooks/")]
        return {Path(f).name: Page(Path(f).name, self.root / f"{f}.ipynb") for f in files}

    @cached_property
    def case_studies(self) -> dict[str, Page]:
        """A page for each ``book/case_studies/CHAPTER_DATA.yml``, linked to those of that DATA."""
        studies = [self._case_study(f) for f in sorted(self.root.glob("book/case_studies/*.yml"))]
        return {study.name: _with_siblings(study, studies) for study in studies}

    def page(self, name: str) -> Page:
        """The chapter or case study of this name."""
        if name in self.chapters:
            return self.chapters[name]
        require_known(name, [*self.chapters, *self.case_studies], "There is no chapter")
        return self.case_studies[name]

    def edition(self, name: str) -> Settings:
        """The parameters in ``book/editions/NAME.yml``."""
        files = {path.stem: path for path in self.root.glob("book/editions/*.yml")}
        require_known(name, files, "There is no edition")
        return read_settings(files[name])

    def _case_study(self, path: Path) -> Page:
        study = read_settings(path)
        summary = study["summary"].value if "summary" in study else ""
        if (
            set(study) - {"summary"} != {"chapter", "title", "parameters"}
            or path.stem in self.chapters
        ):
            raise InputError(
                f"{path} must hold chapter, title and parameters, and not be named as a chapter is."
            )
        require_known(study["chapter"].value, self.chapters, f"{path.name}: there is no chapter")
        chapter = self.chapters[study["chapter"].value]
        page = Page(path.stem, chapter.path, heading=study["title"].value, summary=summary)
        return page.with_settings(entries(study["parameters"]))


def _with_siblings(study: Page, studies: Sequence[Page]) -> Page:
    def data(page: Page) -> str:
        return page.name.removeprefix(page.path.stem)

    links = [
        f"[{other.heading}](../{other.path.parent.name}/{other.name}.ipynb)"
        for other in studies
        if other is not study and data(other) == data(study)
    ]
    if not links:
        return study
    return replace(study, summary=f"{study.summary} On the same data: {'; '.join(links)}.")
