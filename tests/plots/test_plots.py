"""The pictures are true: each cell has the colour that the legend gives its meaning."""

import io
import tracemalloc

import numpy as np
import pytest
from matplotlib.colors import to_hex, to_rgb
from matplotlib.image import imread

from clfuse import plots
from clfuse.core.errors import OptionError, ShapeError
from clfuse.core.tiling import STRATEGIES, Tiling
from clfuse.plots.draw import style
from clfuse.plots.draw.artists import Mesh
from clfuse.plots.draw.viewport import Band, Viewport
from clfuse.plots.predicted import predict


def colours(ax):
    return next(child for child in ax.get_children() if isinstance(child, Mesh)).colours


def legend(figure):
    keys = figure.legends[0]
    return dict(zip((text.get_text() for text in keys.texts), keys.legend_handles, strict=True))


def meaning(figure, row, column, panel=0):
    """The legend entries that have the colour of a cell, which must be shown."""
    ax = figure.axes[panel]
    ((x, y, _, _),) = plots.viewport_of(ax).boxes(range(row, row + 1), range(column, column + 1))
    colour = to_hex(colours(ax)[y, x], keep_alpha=True)
    return [
        label
        for label, handle in legend(figure).items()
        if hasattr(handle, "get_facecolor") and to_hex(handle.get_facecolor(), True) == colour
    ]


def hatched(cells):
    return {fill.label: mask for mask, fill in cells.hatches}


def test_a_band_maps_cells_to_coordinates_and_back():
    band = Band.of(range(-2, 3), range(100, 104), range(1, 4))
    assert band.spans == (range(-2, 4), range(100, 104))
    assert band.places(np.array([-3, -2, 3, 4, 100, 103, 104])).tolist() == [-1, 0, 5, -1, 6, 9, -1]
    assert Viewport(Band.ends(5), band).boxes(range(1, 3), range(2, 102)) == [
        (4, 1, 2, 2),
        (7, 1, 2, 2),
    ]


def test_pixels_of_the_png_lead_to_the_cell_drawn_there():
    figure = Tiling((4093, 4091), (4, 8), "partial_last").plot("regions")
    pixels = imread(io.BytesIO(plots.to_png(figure)))
    window = plots.viewport_of(figure.axes[0])
    ((x, y, _, _),) = window.boxes(range(4092, 4093), range(4089, 4090))
    column, up = figure.axes[0].transData.transform((x + 0.5, y + 0.5))
    row = len(pixels) - up
    assert pixels[int(row), int(column), :3] == pytest.approx(to_rgb(style.PURPLE), abs=0.03)
    assert meaning(figure, 4092, 4089) == ["corner"]


@pytest.mark.parametrize("strategy", ["partial_last", "partial_first", "overlap", "guard"])
@pytest.mark.parametrize("shape", [(6, 7), (3, 1), (130, 203)])
def test_regions_are_those_of_each_cells_owner(shape, strategy):
    tiling = Tiling(shape, (4, 4), strategy)
    figure, owner = tiling.plot("regions"), tiling.owner
    for row in (0, 2, -1):
        for column in (0, -1):
            item = tiling.work_item(*divmod(int(owner[row, column]), tiling.grid[1]))
            assert meaning(figure, row % shape[0], column % shape[1]) == [item.region]


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ("partial_last", {"overhang: not stored": 22}),
        ("partial_first", {"computed twice, stored once": 18}),
        ("overlap", {"computed and stored twice": 18}),
        ("guard", {"overhang: masked by the guard": 22}),
        ("pad", {"overhang: padding, really stored": 22}),
        (
            ("pad", "guard"),
            {"overhang: masked by the guard": 8, "overhang: padding, really stored": 14},
        ),
    ],
)
def test_each_strategy_marks_what_its_edge_costs(strategy, expected):
    marks = hatched(predict(Tiling((6, 7), (4, 4), strategy), "regions", ""))
    assert {label: mask.sum() for label, mask in marks.items()} == expected


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_measured_owners_look_like_the_prediction(strategy):
    tiling = Tiling((2, 11, 13), (4, 3), strategy)
    measured = plots.owner_map(tiling.owner[1], tiling.grid, "")
    assert (colours(tiling.plot().axes[0])[:11, :13] == colours(measured.axes[0])).all()


def test_work_items_are_named_and_idle_ones_counted():
    tiling = Tiling((6, 7), (4, 4))
    names = [label.text for label in predict(tiling, "work_items", "").labels]
    assert names == ["0,0", "0,1", "1,0", "1,1"]
    figure = tiling.plot(work_group=(3, 4))
    assert meaning(figure, 6, 0) == ["8 idle work-items"]
    assert "predicted" in figure.axes[0].get_title()


@pytest.mark.parametrize("kind", plots.KINDS)
def test_a_huge_tiling_needs_no_huge_array(kind):
    tracemalloc.start()
    cells = predict(Tiling((10**9 + 3, 10**7 + 1), (4, 8)), kind, "", (16, 16))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5_000_000
    assert 10**9 + 2 in cells.window.rows.cells


def test_counts_show_holes_gaps_and_strays_wherever_they_are():
    counts, gaps = np.ones((200, 200), np.uint32), np.zeros((200, 200), bool)
    counts[100, 90], counts[50], gaps[50] = 0, 0, True
    figure = plots.count_map(
        counts, "", violations=[(-1, 140), (2**64 - 1, 0)], padding=[(3, 200)], gaps=gaps
    )
    assert meaning(figure, 0, 0) == ["once"]
    assert meaning(figure, 100, 90) == ["never"]
    assert meaning(figure, 50, 0) == ["gap between elements, untouched"]
    assert meaning(figure, -1, 140) == ["access outside the tensor"]
    assert meaning(figure, 3, 200) == ["padding, really accessed"]
    assert meaning(figure, 201, 0) == ["far outside the tensor, drawn at the rim"]
    assert str(2**64 - 1) in figure.axes[0].get_title()


def test_the_comparison_says_whether_the_two_agree():
    tiling = Tiling((2, 6, 7), (4, 4), "overlap")
    counts, owner = tiling.store_counts[1], tiling.owner[1]

    def verdict(*violations):
        return plots.predicted_and_measured(tiling, counts, owner, violations).get_suptitle()

    assert "agree" in verdict()
    assert "differ only outside" in verdict((6, 0))
    counts[0, 0], owner[5, 6] = 2, 3
    assert "differ in 2 cells" in verdict()


def test_a_footprint_shows_the_touched_cells_of_a_huge_tensor():
    panel = plots.FootprintPanel((10**8, 10**8), [(5000, 7)], [(5001, 7)], [(90_000, 10**6)])
    figure = plots.footprint_map({"a": panel}, "")
    assert meaning(figure, 5000, 7) == ["loaded from global memory"]
    assert meaning(figure, 5001, 7) == ["read through local memory"]
    assert meaning(figure, 90_000, 10**6) == ["stored"]
    assert meaning(figure, 0, 0) == ["not touched"]


def test_the_error_map_shows_the_worst_cell_and_every_status():
    ratio, status = np.zeros((500, 500)), np.zeros((500, 500), int)
    ratio[0, 0], ratio[250, 300] = 2, 40
    status[0, 0] = status[250, 300] = plots.STATUSES.index("wrong")
    status[100, 100] = plots.STATUSES.index("unwritten")
    figure = plots.error_map(ratio, status, "")
    assert meaning(figure, 250, 300) == ["wrong (2)"]
    assert meaning(figure, 100, 100) == ["unwritten (1)"]
    assert "worst: (250, 300), 40 × its bound" in legend(figure)


@pytest.mark.parametrize(
    ("step", "summary"),
    [(4, "1 cache line, 100%"), (128, "32 cache lines, 3%"), (0, "1 cache line, 3%")],
)
def test_coalescing_counts_lines_and_used_bytes(step, summary):
    figure = plots.coalescing_map(np.arange(32) * step, 4, 128, "")
    assert summary in figure.axes[0].get_title()


def test_an_element_keeps_its_colour_when_packed():
    figure = plots.packing_map({"a": ((2, 3), np.array([[0, 3, 1, 4, 2, 5, -1]]))})
    source, packed = map(colours, figure.axes)
    assert (packed[0, :6] == source.transpose(1, 0, 2).reshape(6, 4)).all()
    assert meaning(figure, 0, 6, panel=1) == ["unused or zero"]


def test_the_sweep_counts_failures_among_the_shapes_that_ran():
    figure = plots.sweep_map([1, 4], [1, 4], [[1, 0], [1, -1]], [1, 2], [0, 1], tile=(4, 4))
    assert "2 of 5 shapes failed" in figure.axes[0].get_title()
    assert to_hex(figure.axes[0].collections[0].get_array()[0, 1]) == style.RED.lower()


def test_bad_arguments_get_clear_errors():
    tiling = Tiling((6, 7), (4, 4))
    with pytest.raises(OptionError, match=r"'owners'.*'work_items'"):
        tiling.plot("owners")
    with pytest.raises(OptionError, match="work_group"):
        tiling.plot(work_group=(0, 4))
    with pytest.raises(OptionError, match="Axes"):
        tiling.plot(ax="left")
    with pytest.raises(OptionError, match="peak_gbps"):
        plots.roofline(100, 0, {}, "")
    with pytest.raises(ShapeError, match="two axes"):
        plots.count_map(np.ones(3, int), "")
    with pytest.raises(ShapeError, match=r"\(6, 7\)"):
        plots.predicted_and_measured(tiling, np.ones((7, 6), int), tiling.owner)
