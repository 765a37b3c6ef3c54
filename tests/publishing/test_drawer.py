import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from halolib.publishing.kernel import Kernels, PageError
from halolib.publishing.pages import Page, shown

FIGURES = """\
from halolib import plots

def draw(power, title="$x^2$"):
    fig, ax = plots.figure()
    ax.loglog([1, 10], [1, 10**power])
    ax.secondary_xaxis("top", functions=(lambda x: 2 * x, lambda x: x / 2))
    ax.set(title=title, ylim=(1, 1e6))
    return fig

plots.show(draw(2), "One.", data="analytic", alt="A line")
plots.slider(draw, [1, 2], "Power", "Two.", data="analytic", alt="Lines")"""
BAD_TITLE = r'plots.show(draw(1, r"$\nonsense$"), "Three.", data="analytic", alt="None")'


def run(folder, threads, strict=False):
    solution = new_code_cell(BAD_TITLE, metadata={"tags": ["solution"]})
    parameters = new_code_cell("seed = 0  # for draws", metadata={"tags": ["parameters"]})
    cells = [new_markdown_cell("# Figures"), parameters, new_code_cell(FIGURES), solution]
    folder.mkdir()
    nbformat.write(new_notebook(cells=cells), folder / "page.ipynb")
    page = Page("page", folder / "page.ipynb", strict=strict)
    html = list(shown(Kernels(threads).execute(page, folder, lambda: None), "text/html"))
    return html, {file.name: file.read_bytes() for file in folder.glob("*.pdf")}


def test_a_second_process_draws_the_same_figures_and_excuses_a_solution(tmp_path):
    html, pdfs = run(tmp_path / "two", threads=2)
    assert "data:image/png" in html[0]
    assert "<svg" in html[1]
    assert "does not suit this run (ValueError" in html[2]
    assert sorted(pdfs) == ["figure_1.pdf", "figure_2.pdf"]
    assert (html, pdfs) == run(tmp_path / "one", threads=1)


def test_a_figure_that_cannot_be_drawn_fails_a_strict_page(tmp_path):
    with pytest.raises(PageError, match=r"(?s)failed to draw in cell \d.*nonsense"):
        run(tmp_path / "two", threads=2, strict=True)
