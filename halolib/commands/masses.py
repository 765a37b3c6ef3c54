"""The commands that go from a catalogue to masses."""

from __future__ import annotations

import argparse
from collections import Counter
from pathlib import Path

from halolib.commands import NewCommand, positive
from halolib.errors import InputError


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


def add_commands(command: NewCommand) -> None:
    """Declare the commands and their options."""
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
    add("--min-members", type=positive, default=3, metavar="N", help="default: 3")
    add("--H0", type=float, default=70.0, help="Hubble constant in km/s/Mpc; default: 70")
    add("--Om0", type=float, default=0.3, help="matter density of a flat universe; default: 0.3")
