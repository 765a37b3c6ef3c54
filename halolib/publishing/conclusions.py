"""The abstract and the conclusions, made from what the pages' runs found."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from halolib.publishing.pages import LINK, Notebook, Page, shown, tagged

#: The media type of the output that carries a finding from a page to the book's conclusions.
FINDING_TYPE = "application/vnd.halolib.finding+json"
#: What a finding may say of a paper's claim, weightiest first. "new" is for what neither paper has.
VERDICTS = (
    "confirmed on the sky",
    "differs",
    "new",
    "reproduced in simulation",
    "not testable here",
)
#: The heading of each paper's claims.
PAPERS = {"Han": "Han et al. 2015", "VK": "Van Kempen et al. 2025", "": "What is new"}


@dataclass(frozen=True)
class Finding:
    """What `plots.finding` was given on a `page`."""

    page: Page
    key: str
    paper: str
    claim: str
    result: str
    data: str
    verdict: str
    abstract: str


def _for_any_page(markdown: str, page: Page) -> str:
    """A page's Markdown on one line, with links that hold wherever in the book it is put."""

    def relink(link: re.Match[str]) -> str:
        document = posixpath.normpath(f"{page.document}/../{link['document']}")
        return f"[{link['words']}](/{document}{link['suffix']})"

    return " ".join(LINK.sub(relink, markdown).split())


def findings_of(page: Page, notebook: Notebook) -> list[Finding]:
    """The findings of a page's executed `notebook`."""
    return [
        Finding(page, **{name: _for_any_page(text, page) for name, text in row.items()})
        for row in shown(notebook, FINDING_TYPE)
    ]


def _weight(finding: Finding) -> int:
    return VERDICTS.index(finding.verdict)


def _sentence(text: str) -> str:
    return text if text.endswith((".", "?")) else f"{text}."


def _claims(findings: Sequence[Finding]) -> dict[tuple[str, str], list[Finding]]:
    """The tests of each claim, by paper and key. Pages that repeat a test count once."""
    claims: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        tests = claims.setdefault((finding.paper, finding.key), [])
        if not any((test.data, test.result) == (finding.data, finding.result) for test in tests):
            tests.append(finding)
    return claims


def abstract(findings: Sequence[Finding]) -> str:
    """One sentence for each claim that has one, from its weightiest test, linked to its page."""
    ranked = [finding for finding in findings if finding.abstract]
    chosen = [min(tests, key=_weight) for tests in _claims(ranked).values()]
    return "\n".join(
        f"- {_sentence(finding.abstract)} [More](/{finding.page.document}.ipynb)"
        for finding in sorted(chosen, key=_weight)
    )


def tally(findings: Sequence[Finding]) -> str:
    """A sentence that counts the papers' claims and the verdicts of their tests."""
    claims = _claims(
        [finding for finding in findings if finding.paper and finding.verdict != "new"]
    )
    counts = Counter(test.verdict for tests in claims.values() for test in tests)
    listed = "; ".join(f"{verdict}, {counts[verdict]}" for verdict in VERDICTS if counts[verdict])
    return (
        f"This copy takes up {len(claims)} of the papers' claims, some on several sets of data. "
        f"Its verdicts are: {listed or 'none'}."
    )


def conclusions(findings: Sequence[Finding]) -> str:
    """Each paper's claims, then what is new, with the result and verdict on each set of data."""
    sections = dict.fromkeys(PAPERS, "")
    for (paper, _), tests in _claims(findings).items():
        tests.sort(key=_weight)
        text = f":::{{div}} hl-claim\n{_sentence(tests[0].claim)}\n\n"
        for test in tests:
            result = _sentence(test.result)
            if test.claim != tests[0].claim:  # a verdict holds only for the words that were tested
                result = f"<em>{_sentence(test.claim)}</em> {result}"
            badge = f'<span class="hl-verdict hl-{test.verdict.split()[0]}">{test.verdict}</span>'
            source = f"*Data:* {_sentence(test.data)} See {test.page.link}."
            text += f"- {badge} {result}<br><small>{source}</small>\n"
        is_new = all(test.verdict == "new" for test in tests)
        sections["" if is_new else paper] += f"{text}:::\n\n"
    return "".join(f"## {PAPERS[paper]}\n\n{text}" for paper, text in sections.items() if text)


def front_figure(notebooks: Sequence[Notebook]) -> str:
    """The first figure of the first cell that is tagged "front-page", as a block of Markdown."""
    cells = [cell for book in notebooks for cell in book["cells"] if tagged(cell, "front-page")]
    for html in shown({"cells": cells}, "text/html"):
        if "<img " in html:
            unlinked = re.sub(r'(?s)<a href="[^":]*">(.*?)</a>', r"\1", html)
            return f"`````{{raw}} html\n{unlinked}\n`````"
    return ""
