"""The command that goes from a catalogue to masses."""

from __future__ import annotations

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import halolib as hl
from halolib.commands import NewCommand, positive
from halolib.errors import InputError, interface

if TYPE_CHECKING:
    from astropy.cosmology import FLRW
    from astropy.table import Table


def _masses(args: argparse.Namespace) -> None:
    from astropy.cosmology import FlatLambdaCDM

    h0 = 70.0 if args.H0 is None else args.H0
    om0 = 0.3 if args.Om0 is None else args.Om0
    if not (10 <= h0 <= 200 and 0 < om0 <= 1):
        raise InputError("--H0 is in km/s/Mpc (10 to 200), and --Om0 is above 0 and at most 1.")
    inputs = [args.galaxies, *args.calibration, *filter(None, [args.centres])]
    if args.members and args.members.resolve() in map(Path.resolve, [args.output, *inputs]):
        raise InputError(f"--members needs a file of its own, and {args.members} is in use.")
    cosmology = FlatLambdaCDM(H0=h0, Om0=om0)
    calibrations = [hl.load_calibration(path) for path in args.calibration]
    with interface("masses", ["columns", "table", "missing"]):
        if args.properties:
            stated = args.H0 or args.Om0  # If not, the table's own cosmology stands.
            galaxies, groups = None, _read_properties(args, cosmology if stated else None)
        else:
            galaxies, groups = _measure(args, cosmology)
        masses = hl.estimate_masses(
            groups,
            calibrations,
            membership="true" if args.true_members else "found",
            definitions=args.definition,
        )

    parameters = {
        "galaxies": str(args.galaxies),
        "columns": _pairs(args.column, "--column"),
        "calibrations": [str(path) for path in args.calibration],
        "survey": args.survey or "",
        "min_members": args.min_members,
    }
    parameters |= {name: value for name in _RECORDED if (value := getattr(args, name))}
    hl.write_table(masses, args.output, parameters=parameters, inputs=inputs)
    _summarise(masses)
    print(f"Wrote {args.output}")
    if args.members and galaxies is not None:
        hl.write_table(
            galaxies, args.members, cosmology=cosmology, parameters=parameters, inputs=inputs
        )
        print(f"Wrote {args.members}")


#: The options that the output's header holds, if they were given.
_RECORDED = (
    "find_groups",
    "centres",
    "one_cluster",
    "properties",
    "true_members",
    "area",
    "band",
    "mag_limit",
    "colour",
    "b0",
    "r0",
    "table",
    "missing",
)


def _pairs(texts: list[str], option: str) -> dict[str, str]:
    if any("=" not in text for text in texts):
        raise InputError(f"{option} takes OURS=THEIRS, as in {option} z=redshift.")
    return dict(text.split("=", 1) for text in texts)


def _refuse_unused(args: argparse.Namespace, names: list[str], because: str) -> None:
    """An option that would be ignored is a misunderstanding."""
    for name in names:
        if getattr(args, name):
            raise InputError(f"--{name.replace('_', '-')} has no use {because}.")


def _read_properties(args: argparse.Namespace, cosmology: FLRW | None) -> Table:
    unused = ["survey", "area", "band", "mag_limit", "colour", "b0", "r0", "members"]
    _refuse_unused(args, unused, "with --properties, whose table has no galaxies")
    groups = hl.groups.read_groups(
        args.galaxies,
        _pairs(args.column, "--column"),
        cosmology=cosmology,
        table=args.table,
        missing=args.missing,
    )
    print(f"Read {len(groups):,} groups.")
    return groups


def _measure(args: argparse.Namespace, cosmology: FLRW) -> tuple[Table, Table]:
    """The galaxies with their `group_id`, and the groups."""
    from halolib.catalogues.readers import GALAXY_VALUES
    from halolib.publishing.parameters import require_known

    columns, survey = _pairs(args.column, "--column"), _survey(args)
    for ours in columns:
        known = ["group_id", "completeness", *GALAXY_VALUES]
        require_known(ours, known, "--column: masses use no column")
    if not args.find_groups:
        _refuse_unused(args, ["b0", "r0"], "without --find-groups")
    elif not (args.survey or args.area):
        raise InputError("--find-groups needs a --survey, or its --area in square degrees.")
    if not args.centres:
        _refuse_unused(args, ["centre_column"], "without --centres")
    finding = args.find_groups or args.centres or args.one_cluster
    if finding:
        _refuse_unused(args, ["true_members"], "for members that halolib finds")

    galaxies = hl.read_galaxies(
        args.galaxies,
        columns,
        need_groups=False,
        table=args.table,
        missing=args.missing,
        cosmology=cosmology,
    )
    report = galaxies.meta["report"]
    print(f"Read {report['read']:,} galaxies, and dropped {report['read'] - report['kept']:,}.")
    if args.find_groups:
        linking = {name: value for name in ("b0", "r0") if (value := getattr(args, name))}
        galaxies = hl.find_groups(galaxies, survey or args.area, cosmology=cosmology, **linking)
    elif finding:
        names = _pairs(args.centre_column, "--centre-column")
        galaxies = hl.find_members(
            galaxies, args.centres, cosmology=cosmology, centre_columns=names
        )
    elif "group_id" not in galaxies.colnames:
        raise InputError(
            f"{args.galaxies.name} has no group_id. Name it with --column group_id=NAME, or have "
            "the members found with --find-groups (a survey), --centres FILE or --one-cluster. "
            "For a table with a row for each group, add --properties."
        )
    groups = hl.measure_groups(galaxies, cosmology, args.min_members, survey)
    print(f"Groups with at least {args.min_members} members: {len(groups):,}")
    return galaxies, groups


def _survey(args: argparse.Namespace) -> hl.Survey | None:
    """The survey that the options describe, or None if they give no flux limit."""
    from halolib.groups.survey import as_survey

    if args.survey:
        _refuse_unused(args, ["band", "colour"], "with --survey, which has its own band")
        survey = as_survey(args.survey)
        if args.area:
            survey = replace(survey, footprint=None, given_area=args.area)
        return replace(survey, mag_limit=args.mag_limit or survey.mag_limit)
    if not args.mag_limit:
        _refuse_unused(args, ["band", "colour"], "without --mag-limit")
        return None
    return hl.Survey.from_area(args.area, args.band or "r", args.mag_limit, args.colour)


def _summarise(masses: Table) -> None:
    """Say how many groups have each mass, the one to quote first, and count the flags."""
    import numpy as np

    lacking = masses.meta.get("lacking", {})
    names = [name for name in masses.colnames if f"{name}_lo" in masses.colnames]
    for name in sorted(names, key=lambda name: name != "log_m200c"):
        known = np.ma.compressed(masses[name])
        if len(known):
            quote = " (the mass to quote)" if name == "log_m200c" else ""
            print(f"  {name}: {len(known):,} groups, median {np.median(known):.2f}{quote}")
        else:
            print(f"  {name}: none, for lack of {lacking.get(name, 'usable inputs')}")
    for flag, count in Counter(" ".join(masses["flags"]).split()).most_common():
        print(f"  flagged {flag}: {count:,}")


def _above_zero(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError(f"needs a number above 0, not {text!r}")
    return float(text)


def _name_or_number(text: str) -> str | int:
    return int(text) if text.isdecimal() else text


def add_commands(command: NewCommand) -> None:
    """Declare the command and its options."""
    parser = command("masses", _masses, "estimate the masses of groups and clusters")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    add = parser.add_argument
    add("galaxies", type=Path, metavar="GALAXIES", help="a table of group_id, ra, dec, and z or cz")
    add("-o", "--output", type=Path, required=True, metavar="OUT", help="an .ecsv or .fits file")
    add("--members", type=Path, metavar="FILE", help="also write the galaxies, with their group_id")
    add("--definition", choices=["200m", "500c", "vir"], **repeated,
        help="also give the recommended mass in this definition; may be repeated")  # fmt: skip
    add("--calibration", type=Path, metavar="FILE", **repeated,
        help="use a saved calibration; may be repeated")  # fmt: skip
    add("--min-members", type=positive, default=3, metavar="N", help="default: 3")
    add("--true-members", action="store_true", help="the groups are a simulation's own haloes")
    add("--H0", type=float, help="Hubble constant in km/s/Mpc; default: 70, or a group table's own")
    add("--Om0", type=float, help="matter density of a flat universe; default: 0.3")

    add = parser.add_argument_group("reading the table").add_argument
    add("--column", metavar="OURS=THEIRS", **repeated,
        help="your name for a column, as in z=redshift; may be repeated")  # fmt: skip
    add("--table", type=_name_or_number, metavar="NAME", help="which one, if the file has several")
    add("--missing", type=float, metavar="VALUE", **repeated,
        help="what the file writes for no value; may be repeated")  # fmt: skip

    finding = parser.add_argument_group("if it has no group_id")
    add = finding.add_mutually_exclusive_group().add_argument
    add("--find-groups", action="store_true", help="it is a survey: link friends of friends")
    add("--centres", type=Path, metavar="FILE", help="find members around these ra, dec and z")
    add("--one-cluster", action="store_true", help="it is one cluster's field: find the members")
    add("--properties", action="store_true", help="each row is a group, with sigma_v or more")
    add = finding.add_argument
    add("--centre-column", metavar="OURS=THEIRS", **repeated, help="as --column, for --centres")
    add("--b0", type=_above_zero, help="the linking length in mean separations; default: 0.075")
    add("--r0", type=_above_zero, help="how much longer along the line of sight; default: 24")

    add = parser.add_argument_group("the survey, whose flux limit gives luminosities").add_argument
    add("--survey", type=str.lower, choices=["gama", "sdss", "2mrs"], help="a built-in one")
    add("--area", type=_above_zero, metavar="DEG2", help="the area that the table covers")
    add("--mag-limit", type=_above_zero, metavar="MAG", help="its faintest magnitude")
    add("--band", help="r (the default), i, Z, Ks, or another with --colour")
    add("--colour", type=float, metavar="MAG", help="a typical galaxy's band minus r")
