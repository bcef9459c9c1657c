"""Sites, groups, comparisons and their pictures, from kernels that come as text."""

from functools import cache

import labs
import numpy as np
import pytest
from matplotlib.figure import Figure
from test_plots_layout import assert_readable

import clfuse as cf
from clfuse import plots
from clfuse.analysis.trace.divergence import stretches
from clfuse.core.errors import DTypeError, OptionError
from clfuse.plots.banks import banks_sheet
from clfuse.plots.divergence import divergence_sheet
from clfuse.plots.draw.sheet import Sheet
from clfuse.plots.group import group_sheet

LINES = labs.SOURCE.read_text().splitlines()


@cache
def traced(name, *args, **defines):
    return getattr(labs, name)(*args, **defines).trace()


def line_of(text):
    return next(number for number, line in enumerate(LINES, start=1) if text in line)


@pytest.fixture
def words(monkeypatch):
    """All that a figure says, with the words that its sheets draw as outlines."""
    drawn, draw = [], Sheet.draw

    def record(sheet, surface):
        drawn.extend(sheet.words)
        draw(sheet, surface)

    def of(figure):
        texts = [figure.get_label(), *(ax.get_title() for ax in figure.axes), *drawn]
        texts += [text.get_text() for legend in figure.legends for text in legend.texts]
        drawn.clear()
        return " ".join(" ".join(texts).split())

    monkeypatch.setattr(Sheet, "draw", record)
    return of


def test_padding_cures_the_transposes_conflict(words):
    plain, padded = traced("transpose"), traced("transpose", PAD=1)
    figures = {(s.tensor, s.kind): (s.count, s.bank_conflict, s.cache_lines) for s in plain.sites}
    assert figures == {
        ("in", "load"): (4096, 1, 2),
        ("tile", "store"): (4096, 1, 0),
        ("tile", "load"): (4096, 32, 0),
        ("out", "store"): (4096, 1, 2),
    }
    assert list(plain.annotated().notes) == [line_of("= tile[x][y]")]
    assert "32-way" in plain._repr_html_()
    assert "32-way bank conflict" in words(plain.plot("banks"))
    assert "no bank conflict" in words(plain.plot("banks", line=line_of("tile[y][x] = in")))
    assert padded.annotated().notes == {}
    assert "no bank conflict, here or anywhere" in words(padded.plot("banks"))


def test_a_reduction_trades_idle_lanes_for_conflicts():
    strided, packed = traced("reduce"), traced("reduce", PACKED=1)
    for trace, ways, warp_accesses in ((strided, 1, 11), (packed, 2, 6)):
        (site,) = (s for s in trace.sites if (s.tensor, s.kind, s.count) == ("s", "store", 4 * 63))
        assert (site.bank_conflict, site.active_lanes) == (ways, 63 / warp_accesses)
    found = stretches(strided.record, 0)
    assert [each.active.sum() for each in found] == [64, 32, 16, 8, 4, 2, 1, 1]
    assert "16 lanes in 2 warps" in divergence_sheet(found).words
    assert "16 lanes in 1 warp" in divergence_sheet(stretches(packed.record, 0)).words
    assert any("more access" in word for word in divergence_sheet(found * 9, (9, 3)).words)


def test_a_group_follows_each_block_into_local_memory():
    group = traced("gemm").group(1, 2)
    assert len(group.intervals) == 9 and group.intervals[-1].barrier is None
    stored, read = group.intervals[2].stores["Bs"], group.intervals[3].loads["Bs"]
    copied = stored.origins["B"]
    assert (copied.cells == stored.cells[copied.entries] + (8, 16)).all()
    assert len(copied.entries) == 64
    assert (stored.cells @ (8, 1) == stored.work_items).all()
    assert sorted(read.cells[read.work_items == 19].tolist()) == [[k, 3] for k in range(8)]
    assert "store Bs[0:8, 0:8] on line 16, from B[8:16, 16:24]" in repr(group)
    drawn = group_sheet(group, group.intervals).words
    assert {"load A[8:16, 0:8]", "store C[8:16, 16:24]", "⋯\n5\nmore"} <= set(drawn)


def test_a_halo_outside_the_image_comes_from_nowhere():
    assert "store tile[0:10, 0:10] on line 67, partly from in[0:9, 7:17]" in repr(
        traced("blur").group(0, 1)
    )


def test_an_asynchronous_copy_is_no_work_items():
    text = """kernel void f(global const float4 *x, global float4 *y) {
        local float4 s[16];
        event_t done = async_work_group_copy(s, x, 16, 0);
        wait_group_events(1, &done);
        y[get_global_id(0)] = s[15 - get_local_id(0)];
    }"""
    trace = cf.opencl(text, labs.values(64), cf.Out(64), global_size=16, local_size=16).trace()
    group = trace.group(0, 0)
    assert "an asynchronous copy stores s[0:16, 0:4] on line 3, from x[0:64]" in repr(group)
    assert "line 3, by a copy" in group_sheet(group, group.intervals).words
    costs = {s.tensor: (s.bank_conflict, s.cache_lines) for s in trace.sites if s.line == 5}
    assert costs == {"s": (1, 0), "y": (1, 4)}


def test_a_long_run_of_intervals_is_cut_and_says_so():
    group = traced("scan").group(0, 1)
    assert "… 4 more intervals" in repr(group)
    assert "⋯ on to interval 8 ⋯" in group_sheet(group, group.intervals, 0, (10, 2)).words
    assert "s[0:63:2]" in repr(traced("reduce").group(0, 0))


def test_a_race_is_drawn_with_both_lines(words):
    trace = traced("gemm", RACY=1)
    said, race = words(trace.plot("races", "Bs", group=(1, 2))), trace.races[0]
    assert "64 cells of Bs in work-group (1, 2)" in said
    assert "Bs[y][x] = B[(t + y) * n + col];" in said and "sum += As[y][k] * Bs[k][x];" in said
    said = words(trace.plot("races"))
    assert f"{race.first.work_item} stores" in said and f"{race.second.work_item} loads" in said
    assert "There are some on As, Bs" in words(trace.plot("races", "C"))


@pytest.mark.parametrize(
    ("name", "kind", "text"),
    [
        ("gemm", "races", "No race was found"),
        ("gemm", "divergence", "No warp diverges"),
        ("cube", "divergence", "leaves 8 lanes of its last warp unused"),
        ("cube", "banks", "Only local memory has banks"),
    ],
)
def test_a_picture_says_when_it_has_nothing_to_show(name, kind, text, words):
    assert text in words(traced(name).plot(kind))


@pytest.mark.parametrize("name", ["reduce", "blur", "histogram", "cube"])
def test_every_picture_of_text_is_readable_and_predicts_nothing(name, words, monkeypatch):
    trace, modelled = traced(name), ("coalescing", "banks", "divergence")
    for kind in ("counts", "loads", "owner", "races", *modelled):
        figure = trace.plot(kind)
        said = words(figure)
        assert "measured" in said and ("model" in said) == (kind in modelled)
        with monkeypatch.context() as patch:
            assert_readable(figure, patch)
    for figure in (
        trace.group(0, 1).plot(),
        trace.group(0, 1).plot(-1),
        trace.work_item(0, 1).plot(),
    ):
        assert "measured" in words(figure)
    with pytest.raises(OptionError, match="no tiling"):
        trace.plot("predicted")


@pytest.mark.parametrize("kind", ["races", "banks", "divergence", "coalescing"])
def test_one_panel_goes_into_the_users_axes(kind):
    figure = Figure()
    assert traced("gemm", RACY=1).plot(kind, ax=figure.subplots()) is figure
    assert plots.to_png(figure).startswith(b"\x89PNG")


def test_a_wide_access_shows_its_worst_128_bytes():
    offsets = np.r_[16 * np.arange(24), 128 * np.arange(8)]
    drawn = banks_sheet(np.arange(32), offsets, 16).words
    assert "turn 8" in drawn and "turn 9" not in drawn


def test_long_vectors_wrap_and_local_arrays_are_one_groups(words):
    assert plots.viewport_of(traced("reduce").plot("loads").axes[0]).shape == (16, 16)
    assert "Owners of s in work-group (0, 2)" in words(
        traced("reduce").plot("owner", "s", group=(0, 2))
    )
    assert "4 times" in words(traced("blur").plot("loads", "tile"))


def test_the_error_map_of_a_launch_has_no_tiles(words):
    args = (labs.values(256), cf.Out(4), cf.Local(64))
    wrong = labs.launch("reduce", args, 256, 64, reference=lambda: np.zeros(4, np.float32))
    said = words(wrong.check().plot())
    assert "wrong (4)" in said and "tile" not in said


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: t.group(3, 0), "only row 0"),
        (lambda t: t.group(0, 4), "column"),
        (lambda t: t.group(0, 0).plot(8), "interval"),
        (lambda t: t.group(0, 0).plot(work_item=64), "work_item"),
        (lambda t: t.plot("banks", "nothing"), "tensor"),
        (lambda t: t.plot("banks", line="7"), "line"),
        (lambda t: t.plot("divergence", group=3), "pair"),
    ],
)
def test_bad_choices_are_named(call, message):
    with pytest.raises(OptionError, match=message):
        call(traced("reduce"))


def test_launched_kernels_are_compared_by_their_traces(words):
    comparison = cf.compare(labs.transpose(), labs.transpose(PAD=1), product=labs.gemm())
    assert list(comparison.costs) == ["transpose", "transpose, PAD=1", "product"]
    rows = [" ".join(row.split()) for row in repr(comparison).splitlines()]
    assert "worst bank conflict* 32-way none none" in rows
    assert "loaded 16.4 kB 16.4 kB 32.8 kB" in rows
    assert "barriers a work-item 1 1 8" in rows
    assert "+// -DPAD=1" in comparison.diff()
    assert "+__kernel void gemm" in comparison.diff(0, "product")
    assert "predicted" not in words(comparison.plot())


def test_a_program_that_cannot_be_traced_keeps_its_column(words):
    program = labs.reduce()
    comparison = cf.compare(good=program, **{"<bad>": program.with_source("kernel void reduce(")})
    assert "<bad> could not be traced" in repr(comparison)
    assert "not traced" in words(comparison.plot())
    assert "<bad>" not in comparison._repr_html_()


def test_keywords_name_generated_programs():
    program = cf.fuse(cf.relu, cf.Spec((6, 7)))
    assert list(cf.compare(a=program, b=program.replace(tile=(2, 4))).costs) == ["a", "b"]
    with pytest.raises(DTypeError, match="two or more programs"):
        cf.compare(program, tile=(2, 4))
