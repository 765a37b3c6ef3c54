"""What a run found: its opening sentence, its checked statements and its verdicts on the papers."""

import os

from IPython.display import display

from halolib.errors import InputError
from halolib.plots.display import display_markdown, save
from halolib.publishing.conclusions import FINDING_TYPE, PAPERS, VERDICTS

_found: dict[tuple[str, str], dict[str, str]] = {}


class FalseStatementError(AssertionError):
    """A sentence of the book does not hold for the run that it describes."""


def checked(condition: object, statement: str, otherwise: str = "") -> str:
    """Choose a sentence, caption or alt text that is true of this run.

    Parameters
    ----------
    condition : bool
        Whether the `statement` holds.
    statement : str
        What the book says. In the default book and its case studies it must hold, or the build
        fails.
    otherwise : str
        What a reader's own run says when it does not.

    Returns
    -------
    str
        One of the two.
    """
    if condition:
        return statement
    if os.environ.get("HALOLIB_STRICT"):
        raise FalseStatementError(f"This does not hold for the run: {statement}")
    return otherwise


def lead(markdown: str) -> None:
    """State the chapter's result. A built page shows it first, under the title.

    Parameters
    ----------
    markdown : str
        A sentence or two, with this run's numbers.
    """
    display_markdown(markdown, "hl-say hl-lead")


def finding(
    key: str, *, paper: str, claim: str, result: str, data: str, verdict: str, abstract: str = ""
) -> None:
    """Record a row of the book's conclusions, and of the result table ``findings``.

    Parameters
    ----------
    key : str
        A short name for the claim, the same on every page that tests it.
    paper : str
        "Han" or "VK", or "" for a result that is new.
    claim : str
        What the paper says, or what was asked. This and the other texts are Markdown.
    result : str
        What this run found, with its numbers.
    data : str
        What it was found on.
    verdict : str
        "confirmed on the sky", "reproduced in simulation", "differs", "not testable here" or "new".
    abstract : str
        A sentence for the front page, if the result belongs there.
    """
    if verdict not in VERDICTS:
        raise InputError(f"A verdict is one of {', '.join(VERDICTS)}, not {verdict!r}.")
    if paper not in PAPERS:
        raise InputError(f"paper is one of {', '.join(map(repr, PAPERS))}, not {paper!r}.")
    row = {
        "key": key,
        "paper": paper,
        "claim": claim,
        "result": result,
        "data": data,
        "verdict": verdict,
        "abstract": abstract,
    }
    _found[key, data] = row
    save(list(_found.values()), "findings")
    display({FINDING_TYPE: row, "text/plain": ""}, raw=True)
