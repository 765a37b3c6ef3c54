"""The commands that execute the book: ``build``, ``run`` and ``notebooks``."""

from __future__ import annotations

import argparse
import html
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from halolib.commands import NewCommand, positive
from halolib.errors import InputError

if TYPE_CHECKING:
    from halolib.publishing.pages import Book, Notebook, Page
    from halolib.publishing.parameters import Settings


#: No shell can put this in an argument.
_SHIELD = "\0"


#: The parameters that describe a reader's own files.
_OWN_DATA = (
    "catalogue",
    "columns",
    "table",
    "missing",
    "shapes",
    "shape_options",
    "stellar_masses",
)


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
    from halolib.catalogues.fallback import gama_or_mock

    # Real shapes mean nothing behind a mock's groups.
    required = "gama" in asked or any(page.values.get("shapes") for page in pages)
    chosen = gama_or_mock("gama" if required else "auto")
    note = "This copy uses the real GAMA groups."
    if chosen == "mock":
        note = "**GAMA could not be fetched, so a simulated catalogue takes its place throughout.**"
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


def _with_settings(page: Page, settings: Settings) -> Page:
    """A page with those of a build's settings that suit it.

    A case study keeps its data, and whatever else its own file sets. A reader's shapes are not put
    behind a chapter's example or simulated groups.
    """
    own = {k: v for k, v in settings.items() if k in page.declared and k not in page.changed}
    catalogue = page.with_settings(own).values.get("catalogue", "auto")
    withheld: Sequence[str] = ()
    if page.heading:
        withheld = _OWN_DATA[1:] if catalogue in ("gama", "mock") else _OWN_DATA
    elif "catalogue" not in own and catalogue != "auto":
        withheld = ("shapes", "shape_options")
    return page.with_settings({name: own[name] for name in own if name not in withheld})


def _has_measured(page: Page, notebook: Notebook) -> bool:
    """Whether a page names its file of shapes, and shows observed data.

    A chapter whose groups lack what it needs runs on its mock, although it was given the file.
    """
    from halolib.publishing.pages import shown

    outputs = html.unescape("".join(shown(notebook, "text/html")))
    return Path(page.changed["shapes"]).name in outputs and ">Observed data<" in outputs


def _measurements(pages: list[Page], notebooks: Sequence[Notebook]) -> str:
    """Say on the console which pages measure the reader's shapes, and return that in Markdown."""
    given = [page for page in pages if page.changed.get("shapes") and not page.heading]
    if not given:
        return ""
    executed = zip(pages, notebooks, strict=True)
    measured = [page for page, run in executed if page in given and _has_measured(page, run)]
    names = ", ".join(page.name for page in measured) or "no page"
    print(f"Measured with the shapes in {given[0].changed['shapes']}: {names}.")
    print("The other pages keep their own data, real or simulated, as their labels say.")
    links = "".join(f"- {page.link}\n" for page in measured) or "- None\n"
    return (
        f"\n\n**These pages are measurements, made with those shapes:**\n\n{links}\n"
        "The others keep their own data, real or simulated, as their labels say."
    )


def _build(args: argparse.Namespace) -> None:
    from halolib.publishing.parameters import require_known
    from halolib.publishing.site import build_book
    from halolib.publishing.staging import Copy

    book = _book()
    settings = {**(book.edition(args.edition) if args.edition else {}), **_settings(args)}
    known = {name for page in book.chapters.values() for name in page.declared}
    for name in settings:
        require_known(name, known, "No chapter has a parameter")
    pages = [*book.chapters.values(), *(book.case_studies.values() if args.case_studies else ())]
    pages = [_with_settings(page, settings) for page in pages]
    changed = {n: v for page in pages[::-1] for n, v in page.changed.items() if n in settings}
    pages, note = _resolve_catalogue(pages, args.data)
    pages = [_with_strictness(book, page) for page in pages]
    listing = "".join(f"    {name} = {value!r}\n" for name, value in changed.items())
    note += (
        f" It was built with:\n\n{listing}" if changed else " All parameters have their defaults."
    )
    helps = args.helps()
    commands = "".join(f"### `halolib {n}`\n\n```text\n{text}```\n\n" for n, text in helps.items())

    def sections(notebooks: Sequence[Notebook]) -> dict[str, str]:
        return {
            "this_copy": note + _measurements(pages, notebooks),
            "commands": re.sub(r"\x1b\[[0-9;]*m", "", commands),
        }

    copy = Copy(args.solutions, args.site or "", args.repository or "")
    index = build_book(book, pages, args.output, sections, copy, jobs=args.jobs, force=args.force)
    print(f"The book is at {index}")


def _run(args: argparse.Namespace) -> None:
    book = _book()
    if args.chapter is None:
        for page in book.chapters.values():
            print(f"{page.name}: {page.title}")
            print("".join(f"    {p.line(p.default)}\n" for p in page.declared.values()))
        print("Case studies:", ", ".join(book.case_studies) or "none")
        return
    from halolib.publishing.report import write_report

    page = book.page(args.chapter).with_settings(_settings(args))
    (page,), _ = _resolve_catalogue([page], args.data)
    files, notes = write_report(_with_strictness(book, page), args.output, force=args.force)
    print(*(f"Note: {note}" for note in notes), *(f"Wrote {file}" for file in files), sep="\n")


def _notebooks(args: argparse.Namespace) -> None:
    from halolib.publishing.classroom import copy_notebooks

    files = copy_notebooks(
        _book(), args.folder, solutions=args.solutions, site=args.site or "", force=args.force
    )
    print(f"Copied {len(files)} notebooks to {args.folder}. Open that folder in JupyterLab.")


def _address(text: str) -> str:
    if not re.fullmatch(r"https?://[\w.~:/%+-]+", text):
        raise argparse.ArgumentTypeError(
            f"needs an address that starts with https://, not {text!r}"
        )
    return text.rstrip("/")


def _github_address(text: str) -> str:
    if not re.fullmatch(r"https://github\.com/[\w.-]+/[\w.-]+/?", text):
        raise argparse.ArgumentTypeError(f"needs https://github.com/OWNER/NAME, not {text!r}")
    return text.rstrip("/").removesuffix(".git")


def _add_handout_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--solutions", action=argparse.BooleanOptionalAction, default=True,
        help="keep the exercises' solutions (the default), or leave them out")  # fmt: skip
    add("--site", type=_address, metavar="URL",
        help="the book's address on the web, for the links in notebooks")  # fmt: skip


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
    _add_handout_options(build)
    add("--repository", type=_github_address, metavar="URL",
        help="the sources on GitHub, for source, Binder and Colab buttons")  # fmt: skip

    run = command("run", _run, "execute one chapter, for a page, a notebook, tables and figures")
    run.add_argument("chapter", nargs="?", metavar="CHAPTER",
                     help="a chapter or a case study; omit it for a list")  # fmt: skip
    _add_page_options(run, "out")

    notebooks = command("notebooks", _notebooks, "copy the notebooks to a folder for JupyterLab")
    _add_handout_options(notebooks)
    add = notebooks.add_argument
    add("folder", type=Path, metavar="DIR")
    add("--force", action="store_true", help="replace notebooks that you edited")
