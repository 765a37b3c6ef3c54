"""Numbers from the literature, kept with their citation, h and mass definition."""

from astropy.table import Table

from halolib.paths import resource


def published_table(name: str) -> Table:
    """The packaged table ``data/<name>.ecsv``. Its ``meta`` holds the file's header."""
    return Table.read(resource("data", f"{name}.ecsv"), format="ascii.ecsv", encoding="utf-8")
