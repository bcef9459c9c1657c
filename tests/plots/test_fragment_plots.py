"""The pictures of matrix units. The expected layouts are those of the PTX manual's m16n8k16."""

from functools import cache

import numpy as np
import pytest
from matplotlib.figure import Figure
from test_plots_layout import assert_readable

import clfuse as cf
from clfuse.analysis.trace.fragments import multiplications
from clfuse.analysis.trace.swizzles import swizzle_of
from clfuse.core.errors import OptionError
from clfuse.plots.fragments import fragments_sheet

ROWS, COLUMNS = np.indices((16, 16))
LANE = ROWS % 8 * 4 + COLUMNS % 8 // 2
PLACE = COLUMNS % 2 + ROWS // 8 * 2 + COLUMNS // 8 * 4
BY_ROWS, BY_COLUMNS = np.stack([LANE, PLACE]), np.stack([LANE.T, PLACE.T])


def halves(*shapes):
    return [cf.Spec(shape, np.float16) for shape in shapes]


def layout(piece):
    """The lane and the place of each cell, from the piece's corner; -1 where it has none."""
    found = np.full((2, 16, 16), -1)
    rows, columns = (piece.cells - piece.cells.min(axis=0)).T[-2:]
    found[:, rows, columns] = piece.lanes, piece.places
    return found


def seen(trace, **where):
    return multiplications(trace.record, trace.touches, trace.launch, **where)


def words(trace):
    return " ".join(fragments_sheet(seen(trace)).words).replace("\n", " ")


def unjudged(a, b):
    return np.zeros((16, 16), np.float32)


def one_warp(build, *specs):
    return cf.kernel(build, *specs, reference=unjudged, grid=(1, 32), work_group=(1, 32)).trace()


@cache
def through_blocks(swizzled=True, transposed=True, width=64):
    def build(w, a, b, out):
        lane, blocks = w.let("lane", w.local_id(0)), []
        for name, source in (("left", a), ("right", b)):
            blocks.append(w.local(name, (16, width), np.float16, swizzled=swizzled))
            with w.for_("col", lane, width, 32) as col:
                w.store(blocks[-1], (0, col), w.load(source, (0, col), (16, 1)))
        w.barrier()
        sums = w.tile("sums", (1, 8))
        right = w.load_fragment(blocks[1], (0, 0), transposed=transposed)
        w.mma(sums, w.load_fragment(blocks[0], (0, 16)), right)
        w.store_fragment(out, (0, 0), sums * 2 + 1)

    return one_warp(build, *halves((16, width), (16, width)))


def test_a_written_kernel_shows_the_manuals_layout(monkeypatch):
    trace = through_blocks()
    (found,) = seen(trace)
    assert [(p.tensor, p.copied_from) for p in found.pieces] == [
        ("left", "a"),
        ("right", "b"),
        ("out", ""),
    ]
    np.testing.assert_array_equal([*map(layout, found.pieces)], [BY_ROWS, BY_COLUMNS, BY_ROWS])
    assert "A: left[0:16, 16:32]" in words(trace) and "k runs down, n across" in words(trace)
    assert_readable(trace.plot("fragments", line=found.b.line), monkeypatch)
    assert trace.plot("fragments", ax=(figure := Figure()).subplots()) is figure
    with pytest.raises(OptionError, match=f"Line 1 has no mma.* on {found.line}"):
        trace.plot("fragments", line=1)


def test_a_forgotten_transpose_shows():
    trace = through_blocks(transposed=False)
    np.testing.assert_array_equal(layout(seen(trace)[0].b), BY_ROWS)
    assert "n runs down, k across" in words(trace)


def test_a_wrong_layout_made_by_hand_is_shown_as_it_is():
    def build(w, a, b, out):
        lane, sums = w.let("lane", w.local_id(0)), w.tile("sums", (1, 8))
        in_a_row = w.load(a, (lane // 2, lane % 2 * 4), (1, 4))
        all_alike = w.load(b, (0, 0), (1, 4))
        w.mma(sums, in_a_row, all_alike)
        with w.if_(lane < 30):
            w.store(out, (lane % 16, lane // 16 * 8), sums)

    trace = one_warp(build, *[cf.Spec((16, 8), np.uint32)] * 2)
    (found,) = seen(trace)
    lanes, places = found.a.lanes, found.a.places
    assert len(lanes) == 256
    np.testing.assert_array_equal(found.a.cells.T, [lanes // 2, lanes % 2 * 4 + places // 2])
    stored = np.stack([ROWS + COLUMNS // 8 * 16, COLUMNS % 8])
    np.testing.assert_array_equal(layout(found.sums), np.where(stored[0] < 30, stored, -1))
    sheet = fragments_sheet([found])
    assert {"a0 a1", "×32"} <= {*sheet.words}
    assert {"held ×n times", "held by no lane"} <= {key.label for key in sheet.keys}


def test_each_warp_of_a_generated_product_has_its_own_pieces():
    options = {"gemm": "mma", "tile": (2, 4), "work_group": (16, 4)}
    trace = cf.fuse(lambda a, b: a.T @ b.T, *halves((19, 30), (13, 19)), **options).trace()
    (found,) = seen(trace, warp=1)
    np.testing.assert_array_equal([*map(layout, found.pieces)], [BY_COLUMNS, BY_ROWS, BY_ROWS])
    assert found.sums.cells.min(axis=0).tolist() == [16, 0]
    assert (found.a.copied_from, found.b.copied_from) == ("a", "b")


def test_attention_keeps_its_scores_in_registers():
    trace = cf.fuse(cf.attention, *halves(*[(16, 16)] * 3), gemm="mma").trace()
    scores, result = seen(trace)
    pieces = scores.a, scores.b, result.b, result.sums
    assert [piece.copied_from for piece in pieces] == ["q", "k", "v", ""]
    np.testing.assert_array_equal([*map(layout, pieces)], [BY_ROWS, BY_ROWS, BY_COLUMNS, BY_ROWS])
    assert f"as A on line {result.line}" in scores.sums and f"line {scores.line}" in result.a


@pytest.mark.parametrize(("width", "ways"), [(32, 4), (64, 8)])
@pytest.mark.parametrize("block", ["left", "right"])
def test_either_kernel_predicts_the_banks_that_the_other_measures(block, width, ways, monkeypatch):
    slots = []
    for swizzled in (False, True):
        trace = through_blocks(swizzled=swizzled, width=width)
        loads = {s.bank_conflict for s in trace.sites if (s.tensor, s.kind) == (block, "load")}
        assert loads == {1 if swizzled else ways}
        found = swizzle_of(trace.touches, trace.site_costs, trace.launch, block, None)
        assert [each.is_measured for each in found.placements] == [not swizzled, swizzled]
        assert [found.turns(each).max() for each in found.placements] == [ways, 1]
        assert found.is_read.sum() == 8
        slots.append([each.slots for each in found.placements])
    np.testing.assert_array_equal(*slots)
    assert_readable(trace.plot("swizzle", block), monkeypatch)


def test_rows_that_are_padded_and_cannot_be_swizzled_have_one_panel():
    trace = through_blocks(swizzled=False, width=40)
    found = swizzle_of(trace.touches, trace.site_costs, trace.launch, None, None)
    assert [found.turns(each).max() for each in found.placements] == [1]
    with pytest.raises(OptionError, match=r"No warp loads a fragment of a\. .*\(right\)"):
        trace.plot("swizzle", "a")


@pytest.mark.parametrize("kind", ["fragments", "swizzle"])
def test_a_kernel_with_no_fragments_says_how_to_get_some(kind):
    program = cf.fuse(np.matmul, *halves((2, 2), (2, 2)))
    with pytest.raises(OptionError, match=r'has no fragments.*gemm="mma"'):
        program.trace().plot(kind)
    with pytest.raises(OptionError, match="is OpenCL text"):
        program.with_source(program.source).trace().plot(kind)
