"""The model of a warp, against figures worked by hand and against a plain count."""

from collections import defaultdict

import numpy as np
import pytest

from clfuse.analysis.trace.divergence import most_divergent, stretches
from clfuse.analysis.trace.margin import Annotated
from clfuse.analysis.trace.record import Accesses, Barriers, Record
from clfuse.analysis.trace.sites import site_costs
from clfuse.analysis.trace.warps import numbered
from clfuse.ir.record import Site

LANE = np.arange(32)


def runs(offsets, items=None, paths=0, *, space="local", size=4, line=1, order=0, name="x"):
    items = np.arange(len(offsets)) if items is None else items
    columns = [x.astype(np.int32) for x in np.broadcast_arrays(items, offsets, 0, paths, order)]
    return Accesses(Site(line, "load", space, size), name, *columns)


def record(*accesses, total=(32,), group=(32,), barriers=()):
    return Record("", total, group, {}, {}, accesses, barriers, {})


def site(accesses, **launch):
    return site_costs(record(accesses, **launch))[0].site


@pytest.mark.parametrize(
    ("offsets", "size", "ways"),
    [
        (4 * LANE, 4, 1),
        (4 * 32 * LANE, 4, 32),  # down a column of a 32 × 32 tile
        (4 * 33 * LANE, 4, 1),  # and of a padded one
        (4 * 2 * LANE, 4, 2),
        (0 * LANE, 4, 1),  # a broadcast
        (LANE // 16 * 128, 4, 2),  # two words of one bank, each for 16 lanes
        (LANE, 1, 1),  # four bytes share a word
        (8 * LANE, 8, 1),
        (16 * LANE, 16, 1),  # float4, eight lanes at a time
        (32 * LANE, 16, 2),
        (128 * LANE, 16, 8),
        (LANE // 8 * 128 + LANE % 8 // 4 * 16, 16, 1),  # the same banks, but never at once
        (12 * LANE, 12, 1),
        (256 * LANE, 256, 1),
    ],
)
def test_bank_conflicts(offsets, size, ways):
    assert site(runs(offsets, size=size)).bank_conflict == ways


@pytest.mark.parametrize(
    ("offsets", "size", "lines"),
    [
        (4 * LANE, 4, 2),
        (4 * LANE + 4, 4, 3),
        (128 * LANE, 4, 32),
        (0 * LANE, 4, 1),
        (16 * LANE, 16, 8),
        (0 * LANE + 56, 16, 2),
        (4 * LANE - 4, 4, 3),  # a stray before the buffer
    ],
)
def test_cache_lines(offsets, size, lines):
    found = site(runs(offsets, space="global", size=size))
    assert (found.cache_lines, found.bank_conflict, found.count) == (lines, 1, 32)


def test_a_warp_runs_through_the_rows_of_its_own_group():
    # In a 32 × 16 launch of 16 × 16 groups, a warp is two rows of 16, and not one row of 32.
    items = np.arange(512)
    assert site(runs(items % 32 * 128), total=(32, 16), group=(16, 16)).bank_conflict == 16
    assert site(runs(items // 32 * 128), total=(32, 16), group=(16, 16)).bank_conflict == 2


def test_a_partial_warp_joins_no_other_group():
    found = site(runs(np.arange(80) * 128), total=(80,), group=(40,))
    assert (found.bank_conflict, found.active_lanes) == (32, 20)
    assert site(runs(LANE * 128), group=(8,)).bank_conflict == 8


def test_lanes_on_different_paths_do_not_conflict():
    found = site(runs(LANE * 128, paths=LANE % 4 * 10**8 - 7))
    assert (found.bank_conflict, found.active_lanes) == (8, 8)


def test_a_lane_that_comes_twice_by_one_path_makes_two_accesses():
    found = site(runs(np.r_[4 * LANE, 4 * LANE + 128], np.r_[LANE, LANE]))
    assert (found.bank_conflict, found.active_lanes) == (1, 32)


@pytest.mark.parametrize("seed", range(12))
def test_random_accesses_agree_with_a_plain_count(seed):
    rng = np.random.default_rng(seed)
    size, group = int(rng.choice([1, 2, 4, 8, 16, 32])), rng.integers(1, 7, 3)
    total = group * rng.integers(1, 4, 3)
    items, rounds = np.nonzero(rng.random((total.prod(), 1 + 40 * seed)) < rng.random())
    paths = rng.integers(-(2**31), 2**31, 1 + 40 * seed)[rounds]
    offsets = rng.integers(-40, 600, len(items)) * min(size, 4)
    ids = np.stack(np.unravel_index(items, total[::-1]), axis=1)
    within = np.ravel_multi_index((ids % group[::-1]).T, group[::-1])
    words, lines = defaultdict(set), defaultdict(set)
    for owner, place, path, offset in zip(
        *(x.tolist() for x in (ids // group[::-1], within, paths, offsets)), strict=True
    ):
        access = (*owner, place // 32, path)
        lines[access] |= {offset // 64, (offset + size - 1) // 64}
        for word in range(offset // 4, (offset + size - 1) // 4 + 1):
            words[access, place % 32 * max(size, 4) // 128, word % 32].add(word)
    launch = {"total": tuple(total), "group": tuple(group)}
    local, outer = (
        site(runs(offsets, items, paths, space=space, size=size), **launch)
        for space in ("local", "global")
    )
    assert local.bank_conflict == max(map(len, words.values()))
    assert outer.cache_lines == max(map(len, lines.values()))
    assert outer.active_lanes == len(items) / len(lines)


def test_keys_are_numbered_one_to_one():
    keys = np.random.default_rng(0).integers(-(2**62), 2**62, 5000).repeat(2)
    numbers, count = numbered(keys)
    assert count == 5000
    assert (numbers[::2] == numbers[1::2]).all()
    assert sorted(numbers[::2]) == list(range(5000))


def test_branches_are_put_in_an_order_that_every_work_item_agrees_with():
    # The odd items skip line 9, so their own count reaches line 2 sooner.
    items = np.arange(32, 64)
    first = runs(0 * items[::2], items[::2], line=9)
    barrier = Barriers(Site(5, "barrier"), items, 0 * items, 1 - items % 2)
    last = runs(0 * items, items, line=2, order=2 - items % 2)
    both = record(last, first, total=(64,), barriers=(barrier,))
    assert most_divergent(site_costs(both)) == 1
    found = [(set(s.lines), s.active.sum(), s.interval) for s in stretches(both, 1)]
    assert found == [({9}, 16, 0), ({2}, 32, 1)]


def test_notes_stand_beside_their_lines_and_text_stays_text():
    costs = site_costs(
        record(
            runs(128 * LANE, line=2),
            runs(4 * LANE + 4, space="global", line=1),
            runs(64 * LANE[:8], space="global", line=3, name="<y>"),
        )
    )
    annotated = Annotated("\ufeffone\f\r\nif (a<b) two;\r\nthree", costs)
    assert {line: [note.kind for note in own] for line, own in annotated.notes.items()} == {
        2: ["banks"],
        3: ["coalescing", "divergence"],
    }
    assert "2  if (a<b) two;  ◀ load of x: 32-way bank conflict" in repr(annotated)
    assert "8 cache lines for a warp, where 1 would do" in repr(annotated)
    page = annotated._repr_html_()
    assert "a&lt;b" in page and "<y>" not in page and "model" in page
    assert Annotated("one", costs[:1]).section() == ""
