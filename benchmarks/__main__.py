"""Run sections of the benchmark, and write their tables into the book's reference pages."""

import argparse
import importlib
import os
import platform
import re
import warnings
from pathlib import Path

from halolib.errors import HalolibWarning

PAGES = Path(__file__).parents[1] / "book" / "reference"
#: The modules that fill each table.
TABLES = {
    "peers": ["peers", "profiles", "clusters", "reading", "wide_file"],
    "commands": ["commands"],
    "untuned": ["untuned"],
    "chapters": ["chapters"],
    "scale": ["scale"],
    "validation": ["validation"],
    "noise": ["validation_noise"],
    "fits": ["validation_fits"],
    "kids_layout": ["kids_layout"],
    "finder": ["validation_finder"],
    "mass_function": ["validation_mass_function"],
}
SECTIONS = list(TABLES)


def markdown(rows: list[dict[str, str]]) -> str:
    """A table, with a line that says which machine made it."""
    lines = [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]
    machine = f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
    table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    unbroken = re.sub(r"(\d) (ms|s|min|MB|GB)\b", r"\1&nbsp;\2", table)
    return f"{unbroken}\nMeasured on {machine}.\n"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {SECTIONS}; by default, the first")
    parser.add_argument("--dry-run", action="store_true", help="print the tables and write nothing")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()!r}")
    warnings.simplefilter("ignore", HalolibWarning)
    for section in arguments.sections or SECTIONS[:1]:
        rows = []
        for module in TABLES[section]:
            for row in importlib.import_module(f"benchmarks.{module}").measure():
                print(*row.values(), sep=" | ", flush=True)
                rows.append(row)
        marked = re.compile(f"(?s)(?<=<!-- benchmarks: {section} -->\n).*?(?=<!-- end -->)")
        for page in [] if arguments.dry_run else PAGES.glob("*.md"):
            text, count = marked.subn(f"\n{markdown(rows)}\n", page.read_text("utf-8"), count=1)
            if count:
                page.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
