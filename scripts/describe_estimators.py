"""Write the figures of book/reference/estimators.md, from the tables in data/.

Each lies between ``<!-- measured: NAME -->`` and ``<!-- end -->``, and is made by the function of
that name here.
"""

import re
from collections.abc import Iterable

import numpy as np
from astropy.table import Table

from halolib.groups import published_intervals, recommended_estimator
from halolib.groups.accuracy import MULTIPLICITY_BINS
from halolib.paths import resource
from halolib.published import published_table

PAGE = resource("book", "reference", "estimators.md")
UNIVERSES = {"alder": "Alder", "birch": "Birch", "cedar": "Cedar", "sage": "SAGE", "eco": "ECO"}
PAPERS = {
    "virial": "Plain virial",
    "calibrated": "Calibrated virial",
    "top3": "Top three",
    "luminosity": "Han's luminosity",
}
RANGES = {"3-4": "$N$ = 3–4", "5-9": "5–9", "10+": "10 or more", "3+": "All"}


def markdown(head: list[str], rows: Iterable[list[str]]) -> str:
    """A Markdown table, with true minus signs."""
    lines = ["| " + " | ".join(cells) + " |" for cells in [head, *rows]]
    lines = [re.sub(r"-(?=\d)", "−", line) for line in lines]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def cell(scores: Table, **wanted: str | int) -> str:
    """The bias, rms and coverage of the one row that has the `wanted` values."""
    rows = scores[np.all([scores[name] == value for name, value in wanted.items()], axis=0)]
    if not rows:
        return "–"
    return f"{rows['bias'][0]:+z.2f}, {rows['rms'][0]:.2f}, {rows['coverage'][0]:.0%}"


def left_out() -> str:
    """The recommended mass in each universe, from each kind of catalogue."""
    scores = published_table("estimator_scores")
    scores = scores[(scores["test"] == "left out") & (scores["membership"] == "found")]
    cases = {
        f"Everything, {label}": ("everything", n) for n, label in RANGES.items() if n != "3+"
    } | {kind.capitalize(): (kind, "3+") for kind in dict.fromkeys(scores["catalogue"].tolist())}
    rows = [
        [label, *(cell(scores, universe=u, catalogue=kind, n_members=n) for u in UNIVERSES)]
        for label, (kind, n) in cases.items()
    ]
    return markdown(["The catalogue has", *UNIVERSES.values()], rows)


def in_family() -> str:
    """The shipped network on the boxes of ECO that it was not trained on."""
    scores = published_table("estimator_scores")
    scores = scores[(scores["test"] == "in-family") & (scores["membership"] == "found")]
    rows = [
        [kind.capitalize(), *(cell(scores, catalogue=kind, n_members=n) for n in RANGES)]
        for kind in ("everything", "no stellar masses", "no magnitudes", "members only")
    ]
    return markdown(["In-family", *RANGES.values()], rows)


def rich_clusters() -> str:
    """The shipped network on the richest and the heaviest clusters of small and large fields."""
    scores = published_table("estimator_clusters")
    mocks = ("alder", "birch", "cedar")
    cases = set(scores["choice", "area", "catalogue"].iterrows())
    rows = [
        [
            f"{choice.capitalize()}, {area} deg², {kind}",
            *(cell(scores, universe=u, choice=choice, area=area, catalogue=kind) for u in mocks),
        ]
        for choice, area, kind in sorted(cases)
    ]
    return markdown(["Clusters, field, catalogue", *(UNIVERSES[u] for u in mocks)], rows)


def compared() -> str:
    """Every estimator, on found and on true groups."""
    scores = published_table("estimator_scores")
    scores = scores[(scores["test"] != "in-family") & (scores["catalogue"] == "everything")]
    scores = scores[scores["n_members"] == "3+"]
    rows = [
        [
            f"{label}, {kind}",
            *(cell(scores, universe=u, estimator=name, membership=kind) for u in UNIVERSES),
        ]
        for kind in ("found", "true")
        for name, label in ({"recommended": "Recommended (left out)"} | PAPERS).items()
    ]
    return markdown(["Estimator, groups", *UNIVERSES.values()], rows)


def intervals() -> str:
    """How far the papers' intervals reach."""
    rows, starts = [], np.array(MULTIPLICITY_BINS)
    for kind in ("found", "true"):
        for name, label in PAPERS.items():
            below, above = published_intervals(name, kind).reach(starts)
            cells = [f"-{low:.2f} +{high:.2f}" for low, high in zip(below, above, strict=True)]
            rows.append([f"{label}, {kind}", "–" if name == "top3" else cells[0], *cells[1:]])
    return markdown(["Dex", "$N$ = 2", "3", "4", "5–6", "7–9", "10–19", "20 or more"], rows)


def network() -> str:
    """Its size, and how much its intervals were stretched."""
    estimator = recommended_estimator()
    layers, stretch = estimator.network.layers, estimator.stretch.half_width
    return (
        f"It has {len(estimator.limits)} features, hidden layers of {layers[0].shape[1]} and "
        f"{layers[1].shape[1]} units, and {sum(layer.size for layer in layers):,} weights. Its "
        f"intervals are stretched by {min(stretch):.2f}–{max(stretch):.2f}, by multiplicity."
    )


def lensing() -> str:
    """The test against KiDS, and the same fits on mocks."""
    record = published_table("estimator_lensing")
    rows = []
    for row in record[(record["treatment"] == record.meta["chosen"]) | (record["data"] == "kids")]:
        observed = row["data"] == "kids"
        data = f"KiDS, bins of {row['bins'].replace('_', ' ')}"
        cells = [
            f"{row['offset']:+z.2f}" + f" ± {row['offset_error']:.2f}" * observed,
            f"{row['slope']:.2f}" + f" ± {row['slope_error']:.2f}" * observed,
            f"{row['chi2']:.0f}/{row['dof']}" if observed else "–",
        ]
        chosen = row["treatment"] == record.meta["chosen"]
        treatment = f"**{row['treatment']}**" if chosen else row["treatment"]
        rows.append([data if observed else f"{UNIVERSES[row['data']]} mock", treatment, *cells])
    offsets = (
        f"The offsets are those of the mocks: {record.meta['offset_share']:.0%} of centres, by a "
        f"Gaussian of {record.meta['offset_width']:.2f} Mpc."
    )
    return markdown(["Data", "Treatment", "Offset", "Slope", "χ²/dof"], rows) + "\n\n" + offsets


def rewritten(page: str) -> str:
    """The page with each of its generated sections made afresh."""
    makers = (left_out, in_family, rich_clusters, compared, intervals, network, lensing)
    sections = {maker.__name__: maker for maker in makers}
    return re.sub(
        r"(<!-- measured: (\w+) -->).*?(<!-- end -->)",
        lambda match: f"{match[1]}\n\n{sections[match[2]]()}\n\n{match[3]}",
        page,
        flags=re.DOTALL,
    )


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
