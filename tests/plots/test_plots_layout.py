"""Every picture renders, has a legend, and keeps its text whole and apart."""

import io
import itertools
import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread
from matplotlib.transforms import Bbox

from clfuse import plots
from clfuse.core.tiling import STRATEGIES, Tiling
from clfuse.explorer.maps.picture import picture_of
from clfuse.explorer.state.presets import PRESETS
from clfuse.explorer.state.scene import Scene, program_of
from clfuse.plots.draw.artists import Words
from clfuse.plots.draw.board import board_map

RAGGED = Tiling((37, 53), (4, 8), ("partial_first", "partial_last"))
SMALL = Tiling((6, 7), (4, 4), "overlap")
HUGE = Tiling((4093, 4091), (8, 4), "partial_last")
NAME = r"_α $\no_such_{$"
SPEEDS = {(m, n): 3.1 * m * n for m in (1, 2, 4, 8) for n in (4, 8, 16) if m + n != 6}
SPEEDS[8, 16] = float("nan")
POINTS = {"fused": (40.0, 198.0), NAME: (0.5, 9.0), "copy": (0.0, 0.0)}


def block(rows, columns):
    return np.array(list(itertools.product(rows, columns)))


def counts(ax=None):
    plane = SMALL.store_counts
    plane[4] = 0
    gaps = np.zeros(plane.shape, bool)
    gaps[4, :4] = True
    strays = {"violations": [(0, 7), (-1, 2), (2**64 - 2, 3)], "padding": [(6, 0), (6, 1)]}
    return plots.count_map(plane, NAME, ax=ax, gaps=gaps, **strays)


def errors(ax=None):
    ratio = np.random.default_rng(0).random((300, 53)) ** 8
    status = np.zeros(ratio.shape, int)
    ratio[150, 20], status[150, 20] = np.nan, 3
    status[-3:, 48:], status[2, 5:9], status[5:7, 30:34] = 4, 1, 2
    return plots.error_map(ratio, status, NAME, ax=ax, tiling=Tiling(ratio.shape, (4, 8), "guard"))


def disagreement():
    stores, owner = RAGGED.store_counts, RAGGED.owner
    stores[:, 48:], owner[:, 48:] = 0, -1
    return plots.predicted_and_measured(RAGGED, stores, owner, [(37, 4), (37, 5)])


def footprint():
    rows, columns, depth = range(2000, 2004), range(4088, 4091), range(4099)
    panels = {
        "a": plots.FootprintPanel((4093, 4099), block(rows, range(4)), block(rows, depth)),
        "b": plots.FootprintPanel((4099, 4091), block(depth, columns)),
        NAME: plots.FootprintPanel((1, 4091), block([0], columns), outside=[(0, 4091)]),
        "out": plots.FootprintPanel((4093, 4091), stored=block(rows, columns)),
    }
    return plots.footprint_map(panels, "Work-item (500, 1022)")


def sweep(ax=None):
    results = np.ones((8, 8), int)
    results[:, 2::4], results[-1, -1] = 0, -1
    sizes = range(1, 9)
    return plots.sweep_map(sizes, sizes, results, [1, 2, 5], [0, 1, 1], tile=(4, 4), k0=2, ax=ax)


def packing():
    padded = np.pad(np.arange(42).reshape(6, 7), ((0, 2), (0, 1)), constant_values=-1)
    a = padded.reshape(2, 4, 8).transpose(0, 2, 1).reshape(2, 32)
    b = padded[:6].reshape(6, 2, 4).transpose(1, 0, 2).reshape(2, 24)
    return plots.packing_map({"a": ((6, 7), a), NAME: ((6, 7), b)})


def fusion(kernels):
    reason = "A product needs whole rows of its input, which other work-items compute first."
    boxes = [
        plots.KernelBox(
            f"gemm_add_relu_{i}" * (1 + 9 * (i == 2)),
            ("matmul", "add", "relu") * (1 + 20 * (i == 1)),
            (f"tmp{i - 1}" if i else NAME, *(f"w{j}" for j in range(1 + 3 * i))),
            (f"tmp{i}",),
            reason if i else "",
        )
        for i in range(kernels)
    ]
    return plots.fusion_map(boxes, NAME)


SINGLE = {
    "work_items": lambda ax=None: RAGGED.plot(ax=ax, work_group=(4, 4)),
    "regions": lambda ax=None: RAGGED.plot("regions", ax=ax),
    "counts": counts,
    "owners": lambda ax=None: plots.owner_map(SMALL.owner, SMALL.grid, NAME, ax=ax),
    "errors": errors,
    "sweep": sweep,
    "coalescing": lambda ax=None: plots.coalescing_map(np.arange(8) * 212, 32, 128, NAME, ax=ax),
    "tuning": lambda ax=None: plots.tuning_map(SPEEDS, "GFLOP/s", (4, 16), ax=ax),
    "roofline": lambda ax=None: plots.roofline(350, 40, POINTS, NAME, ax=ax),
}
PICTURES = SINGLE | {
    "huge": lambda: HUGE.plot(work_group=(16, 16)),
    "wide_tile": lambda: Tiling((1023, 1021), (6, 64)).plot("regions"),
    "one_row": lambda: Tiling((1000,), (1, 16)).plot("compute_counts"),
    "one_column": lambda: Tiling((9, 1), (4, 1)).plot("store_counts"),
    "empty": lambda: Tiling((0, 5), (4, 4)).plot(),
    "strategies": lambda: plots.tiling_maps({s: Tiling((6, 7), (4, 4), s) for s in STRATEGIES}),
    "panels": lambda: plots.count_maps(
        {
            "a": plots.CountPanel(np.full((37, 20), 7)),
            "bias": plots.CountPanel(np.full((1, 53), 10), [(0, 53)]),
            "out": plots.CountPanel(RAGGED.compute_counts),
            "none": plots.CountPanel(np.zeros((0, 3), int)),
        }
    ),
    "disagreement": disagreement,
    "footprint": footprint,
    "packing": packing,
    "fusion": lambda: fusion(20),
    "summary": lambda: plots.tuning_summary(SPEEDS, "GFLOP/s", (4, 16), 350, 40, POINTS, NAME),
}
NOTHING = np.zeros((0, 0), int)
EMPTY = [
    lambda: plots.count_map(NOTHING, ""),
    lambda: plots.count_map(NOTHING, "", violations=[(0, 0), (10**9, 0)]),
    lambda: plots.count_maps({}),
    lambda: plots.owner_map(NOTHING, (0, 0), ""),
    lambda: plots.predicted_and_measured(Tiling((0, 0), (4, 4)), NOTHING, NOTHING),
    lambda: plots.footprint_map({"a": plots.FootprintPanel((0, 4))}, ""),
    lambda: plots.coalescing_map([], 4, 64, ""),
    lambda: plots.error_map(NOTHING, NOTHING, "", tiling=Tiling((0, 0), (4, 4))),
    lambda: plots.sweep_map([], [], NOTHING, tile=(4, 4)),
    lambda: plots.packing_map({"a": ((0, 0), NOTHING)}),
    lambda: fusion(0),
    lambda: plots.tuning_summary({}, "GB/s", None, 1, 1, {}, ""),
]


def drawn_texts(figure, monkeypatch):
    """The box of every text that a render really draws."""
    boxes, draws = {}, {kind: kind.draw for kind in (matplotlib.text.Text, Words)}

    def record(text, renderer):
        draws[Words if isinstance(text, Words) else matplotlib.text.Text](text, renderer)
        if text.get_visible() and text.get_text():
            boxes[text] = text.get_window_extent(renderer).padded(-0.5)

    for kind in draws:
        monkeypatch.setattr(kind, "draw", record)
    plots.to_png(figure)
    return boxes


def assert_readable(figure, monkeypatch):
    boxes = drawn_texts(figure, monkeypatch)
    for text, box in boxes.items():
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max), text
    for (one, a), (other, b) in itertools.combinations(boxes.items(), 2):
        assert not a.overlaps(b), (one, other)


@pytest.mark.parametrize("name", PICTURES)
def test_text_is_neither_clipped_nor_overlapping(name, monkeypatch):
    figure = PICTURES[name]()
    assert figure.legends
    assert_readable(figure, monkeypatch)


@pytest.mark.parametrize("name", SINGLE)
def test_single_panels_draw_into_the_users_axes(name, monkeypatch):
    figure = Figure()
    ax = figure.subplots()
    assert SINGLE[name](ax) is figure
    assert ax.get_legend() is not None
    assert_readable(figure, monkeypatch)


@pytest.mark.parametrize("size", [(3.8, 3.0), (6.5, 5.2)])
@pytest.mark.parametrize("preset", PRESETS)
def test_a_board_keeps_its_maps_and_words_apart(preset, size, monkeypatch):
    state = PRESETS[preset].state
    board = picture_of(Scene(state, program_of(state))).board
    figure, spots = board_map(board, *size)
    assert_readable(figure, monkeypatch)
    boxes = list(drawn_texts(figure, monkeypatch).values())
    for cells, spot in zip(board.maps, spots, strict=True):
        width, height = (
            band.size * spot.cell for band in (cells.window.columns, cells.window.rows)
        )
        box = Bbox.from_bounds(spot.x, size[1] - spot.y - height, width, height)
        box = box.transformed(figure.dpi_scale_trans)
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max)
        assert not box.count_overlaps(boxes)
        boxes.append(box)


def test_the_worst_wrong_cell_is_the_one_furthest_off():
    ratio, status, error = np.full((1, 3), np.inf), np.full((1, 3), 3), np.array([[1, 5, 2]])
    figure = plots.error_map(ratio, status, "", error=error)
    assert figure.legends[0].texts[-1].get_text().startswith("worst: (0, 1)")


@pytest.mark.parametrize("picture", EMPTY)
def test_empty_input_still_draws(picture):
    assert plots.to_png(picture()).startswith(b"\x89PNG")


def test_a_figure_shows_itself_as_a_small_opaque_png_whatever_the_settings():
    with matplotlib.rc_context({"savefig.transparent": True, "figure.facecolor": "black"}):
        figure = RAGGED.plot()
        png = figure._repr_png_()
    pixels = imread(io.BytesIO(png))
    assert len(png) < 40_000
    assert (pixels[..., 3:] == 1).all() and (pixels[0, 0] == 1).all()
    assert repr(figure) == "<clfuse figure>"


def test_pyplot_is_never_imported():
    code = (
        "import sys; from clfuse import plots; from clfuse.core import tiling;"
        "plots.to_png(tiling.Tiling((6, 7), (4, 4)).plot());"
        "assert 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
