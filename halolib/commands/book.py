"""The commands that execute the book: ``build``, ``run`` and ``notebooks``."""

from __future__ import annotations

import argparse
import os
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from halolib.commands import NewCommand, positive
from halolib.errors import InputError

if TYPE_CHECKING:
    from halolib.publishing.pages import Book, Page
    from halolib.publishing.parameters import Settings


#: No shell can put this in an argument.
_SHIELD = "\0"


def shielded(argv: list[str]) -> list[str]:
    """Mark each parameter's value, since argparse takes one such as -1e-11 for an option."""
    argv = list(argv)
    for index, word in enumerate(argv[:-2]):
        if word in ("-p", "--parameter") and re.match(r"-\.?\d", argv[index + 2]):
            argv[index + 2] = _SHIELD + argv[index + 2]
    return argv


def _book() -> Book:
    from halolib.paths import resource
    from halolib.publishing.pages import Book

    return Book(resource())


def _settings(args: argparse.Namespace) -> Settings:
    """The parameters of each -f in turn, and then those of -p."""
    from halolib.publishing.parameters import read_settings

    from_files = {name: node for path in args.file for name, node in read_settings(path).items()}
    return from_files | {name: value.removeprefix(_SHIELD) for name, value in args.parameter}


def _resolve_catalogue(pages: list[Page], data: Path | None) -> tuple[list[Page], str]:
    """Fetch GAMA once for all pages, or put the mock in its place where `catalogue` is "auto".

    Returns the pages, and a sentence for the front page on what the groups are.
    """
    if data is not None:
        if not data.is_dir():
            raise InputError(f"--data must name a folder, and {data} is not one.")
        os.environ["HALOLIB_DATA"] = str(data.resolve())
    asked = [page.values.get("catalogue") for page in pages]
    if "auto" not in asked and "gama" not in asked:
        other = "a simulated" if "mock" in asked else "another"
        return pages, f"**In this copy {other} catalogue takes the place of GAMA.**"
    from halolib.catalogues.download import DownloadError, fetch, registry

    try:
        for dataset, name in registry():
            if dataset == "gama":
                fetch(dataset, name)
        chosen, note = "gama", "This copy uses the real GAMA groups."
    except DownloadError as error:
        if "gama" in asked:
            raise InputError(f"GAMA was asked for by name, so nothing was run. {error}") from None
        chosen = "mock"
        note = "**GAMA could not be fetched, so a simulated catalogue takes its place throughout.**"
        print(f"{error}\n{note.strip('*')}", file=sys.stderr)
    return [
        replace(page, changed=page.changed | {"catalogue": chosen}) if name == "auto" else page
        for page, name in zip(pages, asked, strict=True)
    ], note


def _with_strictness(book: Book, page: Page) -> Page:
    """Make a page strict if it is as the book has it: its own parameters, on GAMA and no mock."""
    own = book.page(page.name).values
    if own.get("catalogue") == "auto":
        own["catalogue"] = "gama"
    return replace(page, strict=page.values == own or bool(os.environ.get("HALOLIB_STRICT")))


def _build(args: argparse.Namespace) -> None:
    from halolib.publishing.pages import with_shared_settings
    from halolib.publishing.site import build_book

    book = _book()
    settings = {**(book.edition(args.edition) if args.edition else {}), **_settings(args)}
    pages = [*book.chapters.values(), *(book.case_studies() if args.case_studies else ())]
    pages = with_shared_settings(pages, settings)
    changed = {n: next(p.changed[n] for p in pages if n in p.changed) for n in settings}
    pages, note = _resolve_catalogue(pages, args.data)
    pages = [_with_strictness(book, page) for page in pages]
    listing = "".join(f"    {name} = {value!r}\n" for name, value in changed.items())
    note += (
        f" It was built with:\n\n{listing}" if changed else " All parameters have their defaults."
    )
    helps = args.helps()
    commands = "".join(f"### `halolib {n}`\n\n```text\n{text}```\n\n" for n, text in helps.items())
    sections = {"this_copy": note, "commands": re.sub(r"\x1b\[[0-9;]*m", "", commands)}
    index = build_book(book, pages, args.output, sections, jobs=args.jobs, force=args.force)
    print(f"The book is at {index}")


def _run(args: argparse.Namespace) -> None:
    book = _book()
    if args.chapter is None:
        for page in book.chapters.values():
            print(f"{page.name}: {page.title}")
            print("".join(f"    {p.line(p.default)}\n" for p in page.declared.values()))
        print("Case studies:", ", ".join(page.name for page in book.case_studies()) or "none")
        return
    from halolib.publishing.report import write_report

    page = book.page(args.chapter).with_settings(_settings(args))
    (page,), _ = _resolve_catalogue([page], args.data)
    files, notes = write_report(_with_strictness(book, page), args.output, force=args.force)
    print(*(f"Note: {note}" for note in notes), *(f"Wrote {file}" for file in files), sep="\n")


def _notebooks(args: argparse.Namespace) -> None:
    from halolib.publishing.classroom import copy_notebooks

    files = copy_notebooks(_book(), args.folder, solutions=args.solutions, force=args.force)
    print(f"Copied {len(files)} notebooks to {args.folder}. Open that folder in JupyterLab.")


def _add_page_options(command: argparse.ArgumentParser, output: str) -> None:
    add = command.add_argument
    add("-p", "--parameter", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"),
        help="change a parameter; may be repeated")  # fmt: skip
    add("-f", "--file", type=Path, action="append", default=[], metavar="YAML",
        help="read parameters from 'name: value' lines; -p overrides them")  # fmt: skip
    add("--data", type=Path, metavar="DIR", help="look here for public data before downloading")
    add("-o", "--output", type=Path, default=output, metavar="DIR", help=f"default: {output}")
    add("--force", action="store_true", help="replace output files that you made or edited")


def add_commands(command: NewCommand) -> None:
    """Declare the commands and their options."""
    build = command("build", _build, "execute the chapters and build the book in DIR/html")
    _add_page_options(build, "_build")
    add = build.add_argument
    add("--edition", metavar="NAME", help="'paper': as many random catalogues as the paper has")
    add("--case-studies", action="store_true", help="add the pages on other public data")
    add("-j", "--jobs", type=positive, metavar="N", help="chapters at a time (one a core, up to 4)")

    run = command("run", _run, "execute one chapter, for a notebook, a page and result tables")
    run.add_argument("chapter", nargs="?", metavar="CHAPTER",
                     help="a chapter or a case study; omit it for a list")  # fmt: skip
    _add_page_options(run, "out")

    add = command(
        "notebooks", _notebooks, "copy the notebooks to a folder for JupyterLab"
    ).add_argument
    add("folder", type=Path, metavar="DIR")
    add("--solutions", action=argparse.BooleanOptionalAction, default=True,
        help="keep the exercises' solutions (the default), or leave empty cells")  # fmt: skip
    add("--force", action="store_true", help="replace notebooks that you edited")
