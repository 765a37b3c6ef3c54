"""The ``halolib`` command. Heavy imports wait until a command needs them, so help is instant."""

from __future__ import annotations

import argparse
import os
import re
import sys
import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from halolib import __version__
from halolib.errors import HalolibWarning, InputError

if TYPE_CHECKING:
    from halolib.publishing.pages import Book, Page
    from halolib.publishing.parameters import Settings


def _book() -> Book:
    from halolib.paths import resource
    from halolib.publishing.pages import Book

    return Book(resource())


def _settings(args: argparse.Namespace) -> Settings:
    """The parameters of each -f in turn, and then those of -p."""
    from halolib.publishing.parameters import read_settings

    from_files = {name: node for path in args.file for name, node in read_settings(path).items()}
    return {**from_files, **dict(args.parameter)}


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


def _build(args: argparse.Namespace) -> None:
    from halolib.publishing.pages import with_shared_settings
    from halolib.publishing.site import build_book

    book = _book()
    settings = {**(book.edition(args.edition) if args.edition else {}), **_settings(args)}
    pages = [*book.chapters.values(), *(book.case_studies() if args.case_studies else ())]
    pages = with_shared_settings(pages, settings)
    changed = {n: next(p.changed[n] for p in pages if n in p.changed) for n in settings}
    pages, note = _resolve_catalogue(pages, args.data)
    listing = "".join(f"    {name} = {value!r}\n" for name, value in changed.items())
    note += (
        f" It was built with:\n\n{listing}" if changed else " All parameters have their defaults."
    )
    helps = {name: command.format_help() for name, command in _parser(width=80)[1].items()}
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
    files, notes = write_report(page, args.output, force=args.force)
    print(*(f"Note: {note}" for note in notes), *(f"Wrote {file}" for file in files), sep="\n")


def _notebooks(args: argparse.Namespace) -> None:
    from halolib.publishing.classroom import copy_notebooks

    files = copy_notebooks(_book(), args.folder, solutions=args.solutions, force=args.force)
    print(f"Copied {len(files)} notebooks to {args.folder}. Open that folder in JupyterLab.")


def _masses(args: argparse.Namespace) -> None:
    import numpy as np
    from astropy.cosmology import FlatLambdaCDM

    import halolib as hl
    from halolib.catalogues.readers import GALAXY_VALUES
    from halolib.publishing.parameters import require_known

    if not (10 <= args.H0 <= 200 and 0 < args.Om0 <= 1):
        raise InputError("--H0 is in km/s/Mpc (10 to 200), and --Om0 is above 0 and at most 1.")
    if any("=" not in pair for pair in args.column):
        raise InputError("--column takes OURS=THEIRS, as in --column z=redshift.")
    cosmology = FlatLambdaCDM(H0=args.H0, Om0=args.Om0)
    columns = dict(pair.split("=", 1) for pair in args.column)
    for ours in columns:
        require_known(ours, ["group_id", *GALAXY_VALUES], "--column: masses use no column")
    calibrations = [hl.load_calibration(path) for path in args.calibration]
    galaxies = hl.read_galaxies(args.galaxies, columns=columns)
    groups = hl.measure_groups(
        galaxies, cosmology=cosmology, min_members=args.min_members, survey=args.survey
    )
    masses = hl.estimate_masses(groups, calibrations=calibrations)
    parameters = {
        "galaxies": str(args.galaxies),
        "columns": columns,
        "calibrations": [str(path) for path in args.calibration],
        "survey": args.survey or "",
        "min_members": args.min_members,
    }
    inputs = [args.galaxies, *args.calibration]
    hl.write_table(masses, args.output, cosmology=cosmology, parameters=parameters, inputs=inputs)
    report = galaxies.meta["report"]
    print(f"Read {report['read']:,} galaxies, and dropped {report['read'] - report['kept']:,}.")
    print(f"Groups with at least {args.min_members} members: {len(masses):,}")
    for name in masses.colnames:
        if f"{name}_lo" in masses.colnames:
            known = np.ma.compressed(masses[name])
            median = (
                f", median {np.median(known):.2f}" if len(known) else " (its inputs are missing)"
            )
            print(f"  {name}: {len(known):,} groups{median}")
    for flag, count in Counter(" ".join(masses["flags"]).split()).most_common():
        print(f"  flagged {flag}: {count:,}")
    print(f"Wrote {args.output}")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"needs a whole number above 0, not {text!r}")
    return int(text)


def _add_page_options(command: argparse.ArgumentParser, output: str) -> None:
    add = command.add_argument
    add("-p", "--parameter", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"),
        help="change a parameter; may be repeated")  # fmt: skip
    add("-f", "--file", type=Path, action="append", default=[], metavar="YAML",
        help="read parameters from 'name: value' lines; -p overrides them")  # fmt: skip
    add("--data", type=Path, metavar="DIR", help="look here for public data before downloading")
    add("-o", "--output", type=Path, default=output, metavar="DIR", help=f"default: {output}")
    add("--force", action="store_true", help="replace output files that you made or edited")
    # Before Python 3.14, argparse takes a value such as -1e-11 for an option.
    command._negative_number_matcher = re.compile(r"-\.?\d")


def _parser(
    width: int | None = None,
) -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """The parser, and each command's own."""
    parser = argparse.ArgumentParser(
        prog="halolib", description="Weigh the dark matter haloes of galaxy groups."
    )
    parser.add_argument("--version", action="version", version=f"halolib {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, action: object, summary: str) -> argparse.ArgumentParser:
        own = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            formatter_class=lambda prog: argparse.HelpFormatter(prog, width=width),
        )
        own.set_defaults(action=action)
        return own

    build = command("build", _build, "execute the chapters and build the book in DIR/html")
    _add_page_options(build, "_build")
    add = build.add_argument
    add("--edition", metavar="NAME", help="'paper': as many random catalogues as the paper has")
    add("--case-studies", action="store_true", help="add the pages on other public data")
    add(
        "-j", "--jobs", type=_positive, metavar="N", help="chapters at a time (one a core, up to 4)"
    )

    run = command("run", _run, "execute one chapter, for a notebook, a page and result tables")
    run.add_argument("chapter", nargs="?", metavar="CHAPTER",
                     help="a chapter or a case study; omit it for a list")  # fmt: skip
    _add_page_options(run, "out")

    add = command(
        "masses", _masses, "estimate the masses of groups from their members"
    ).add_argument
    add("galaxies", type=Path, metavar="GALAXIES", help="a table of group_id, ra, dec, and z or cz")
    add("-o", "--output", type=Path, required=True, metavar="OUT", help="an .ecsv or .fits file")
    add("--column", action="append", default=[], metavar="OURS=THEIRS",
        help="your name for a column, as in z=redshift; may be repeated")  # fmt: skip
    add("--calibration", type=Path, action="append", default=[], metavar="FILE",
        help="use a saved calibration; may be repeated")  # fmt: skip
    add("--survey", choices=["gama"], help="its flux limit gives luminosities and their masses")
    add("--min-members", type=_positive, default=3, metavar="N", help="default: 3")
    add("--H0", type=float, default=70.0, help="Hubble constant in km/s/Mpc; default: 70")
    add("--Om0", type=float, default=0.3, help="matter density of a flat universe; default: 0.3")

    add = command(
        "notebooks", _notebooks, "copy the notebooks to a folder for JupyterLab"
    ).add_argument
    add("folder", type=Path, metavar="DIR")
    add("--solutions", action=argparse.BooleanOptionalAction, default=True,
        help="keep the exercises' solutions (the default), or leave empty cells")  # fmt: skip
    add("--force", action="store_true", help="replace notebooks that you edited")
    return parser, commands.choices


def main(argv: list[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    args = _parser()[0].parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", HalolibWarning)
            warnings.showwarning = lambda message, *_: print(f"Note: {message}", file=sys.stderr)
            args.action(args)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        print(f"halolib: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("halolib: interrupted", file=sys.stderr)
        return 130
    return 0
