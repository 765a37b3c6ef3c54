import io
import json

import astropy.units as u
import matplotlib.pyplot as plt
import numpy as np
import pytest
from astropy.table import MaskedColumn, QTable, Table
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st

from halolib import plots
from halolib.errors import InputError
from halolib.plots import display
from halolib.plots.drawing import DPI, png, settle


@pytest.fixture
def shown(monkeypatch):
    """What reaches the notebook, parsed."""
    outputs = []
    monkeypatch.setattr(
        display,
        "display",
        lambda data, raw: outputs.append(BeautifulSoup(data["text/html"], "html.parser")),
    )
    return outputs


def cells(output):
    return [[cell.get_text() for cell in row(["th", "td"])] for row in output("tr")]


def test_a_figure_has_alt_text_labels_and_maths_and_is_closed(shown):
    fig, _ = plots.figure()
    plots.show(fig, "Mass $M<1$", data=("observed", "published"), alt='a "curve"')
    assert shown[0].img["alt"] == 'a "curve"'
    assert shown[0].figcaption.get_text() == r"Observed data Published values Mass \(M<1\)"
    assert not plt.fignum_exists(fig.number)
    with pytest.raises(InputError, match="simulated"):
        plots.table([], "", data="real")


@given(st.text(st.sampled_from("ab1 <>&$\\*_`[](){}#|\"'!-.:/~\n")))
def test_a_users_string_stays_text(string):
    html = BeautifulSoup(display.inline(f"*x* {plots.text(string)}."), "html.parser")
    assert html.get_text() == f"x {' '.join(string.split())}."
    assert {tag.name for tag in html(True)} <= {"em", "span"}
    assert not html(class_="math")


@pytest.mark.parametrize("kind", [Table, QTable])
def test_a_table_shows_units_gaps_and_its_text_as_text(shown, kind):
    columns = {
        "group_id": [100001, 2],
        "$M$": [2.5e14, np.nan] * u.km / u.s,
        "log_mass": MaskedColumn([13.391, 1.0], mask=[False, True]),
        "ra": MaskedColumn([180.12341, 2.0], format=".4f"),
        "name": ["<b>$a$</b>", "x"],
    }
    plots.table(kind(columns), "", data="observed")
    assert cells(shown[0]) == [
        ["group_id", r"\(M\)km s⁻¹", "log_mass", "ra", "name"],
        ["100001", "2.50 × 1014", "13.39", "180.1234", "<b>$a$</b>"],
        ["2", "–", "–", "2.0000", "x"],
    ]


def test_a_long_table_is_cut_on_the_page_but_saved_whole(shown, tmp_path, monkeypatch):
    monkeypatch.setenv("HALOLIB_RESULTS", str(tmp_path))
    monkeypatch.setenv("HALOLIB_PARAMETERS", json.dumps({"seed": 3}))
    rows = [{"speed": 1 / 3 * u.km / u.s, "mixed": "none"}, *[{"mixed": -9718}] * 99]
    plots.table(rows, "Speeds.", data="simulated", save="speeds")
    assert cells(shown[0])[1:3] == [["0.333 km s⁻¹", "none"], ["–", "−9,718"]]
    assert "first 60 of 100 rows" in shown[0].figcaption.get_text()
    saved = Table.read(tmp_path / "speeds.ecsv")
    assert (len(saved), saved["speed"][0], saved["speed"].unit) == (100, 1 / 3, u.km / u.s)
    assert saved["speed"].mask.sum() == 99
    assert (saved.meta["parameters"], saved.meta["data"]) == ({"seed": 3}, ["simulated"])


def test_a_sliders_frames_differ_and_share_what_does_not_move(shown):
    def draw(slope):
        fig, ax = plots.figure()
        ax.plot([0, 1], [0, slope])
        ax.set(ylim=(0, 5), xlabel="radius")
        return fig

    plots.slider(draw, [1], "Slope", "", data="analytic", alt="a line")
    plots.slider(draw, [1, 2, 3, 4], "Slope", "", data="analytic", alt="a line", start=0)
    frames = json.loads(shown[1].input["data-frames"])
    assert [label for _, label in frames] == ["1", "2", "3", "4"]
    assert len({frame for frame, _ in frames}) == 4
    defined = {f"#{tag['id']}" for tag in shown[1](id=True)}
    assert {use["href"] for use in shown[1]("use")} | {
        f"#{frame}" for frame, _ in frames
    } <= defined
    assert len(str(shown[1])) < 1.5 * len(str(shown[0]))


def test_a_corner_plot_has_a_panel_for_each_pair():
    fig = plots.corner(np.random.default_rng(0).normal(size=(2000, 2)), ["a", "b"], [0, 0])
    assert (fig.axes[2].get_xlabel(), fig.axes[2].get_ylabel()) == ("a", "b")
    plt.close(fig)


def test_ticks_say_what_their_values_are():
    fig, (left, right) = plots.figure(1, 2)
    left.set(xscale="log", xlim=(0.1, 10), yscale="log", ylim=(1e-4, 0.1))
    right.set(xlim=(0, 3e14))
    settle(fig)
    fig.draw_without_rendering()

    def labels(axis):
        return {tick.get_loc(): tick.label1.get_text() for tick in axis.get_major_ticks()}

    assert labels(left.xaxis)[3] == "3"
    assert labels(left.yaxis)[0.01] == "10⁻²"
    assert "10^{14}" in right.xaxis.get_offset_text().get_text()
    assert len(left.yaxis.get_minorticklocs()) == 3 * 8
    plt.close(fig)


def test_quickly_drawn_minor_ticks_look_as_matplotlibs_do():
    def draw():
        fig, (left, right) = plots.figure(1, 2, sharey=True)
        left.set(yscale="log", ylim=(1e10, 1e13))
        right.set(xscale="log", xlim=(0.1, 10))
        fig.colorbar(plt.cm.ScalarMappable(plt.Normalize()), ax=right).minorticks_on()
        plt.close(fig)
        fig.set_dpi(DPI)
        return fig

    plain, file = draw(), io.BytesIO()
    settle(plain)
    plain.savefig(file, format="png", dpi=DPI)
    file.seek(0)
    assert np.abs(plt.imread(io.BytesIO(png(draw()))) - plt.imread(file)).max() < 0.05


def test_a_frame_with_other_limits_has_axes_of_its_own(shown):
    def draw(top):
        fig, ax = plots.figure()
        ax.set(ylim=(0, top))
        return fig

    plots.slider(draw, [1, 1, 700], "Top", "", data="analytic", alt="axes", start=0)
    first, same, other = (frame for frame, _ in json.loads(shown[0].input["data-frames"]))
    assert first == same != other


def test_outside_the_command_a_table_is_saved_beside_its_notebook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HALOLIB_RESULTS", raising=False)
    monkeypatch.setenv("JPY_SESSION_NAME", "/class/part/likelihood.ipynb")
    plots.save([{"mass": 13.5}], "fit")
    assert Table.read(tmp_path / "results/likelihood/fit.ecsv")["mass"][0] == 13.5
