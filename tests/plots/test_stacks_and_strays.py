"""Maps of tensors with several planes, and of strays that land on another cell."""

from unittest import mock

import numpy as np
import pytest

import clfuse as cf
from clfuse.plots.draw import cells, style


def drawn(draw):
    """The maps that go into a figure."""
    with mock.patch.object(cells, "cell_panel", wraps=cells.cell_panel) as panel:
        draw()
    return [call.args[0] for call in panel.call_args_list]


def numbers(shown):
    return {(int(label.y), int(label.x)): int(label.text) for label in shown.labels}


def outlined(shown, label):
    (regions,) = (regions for regions, stroke in shown.borders if stroke.label == label)
    return regions


def doubled(spec, **options):
    options = {"tile": (4, 4), "boundary": "partial_last", "work_group": (1, 1), **options}
    return cf.fuse(lambda x: 2 * x, spec, **options)


def test_a_store_past_a_row_is_counted_where_it_lands_too():
    trace = doubled(cf.Spec((10, 14)), mistake="no_edge").trace()
    rows, columns = np.indices((12, 16))
    expected = np.bincount((rows * 14 + columns).ravel())[:140].reshape(10, 14)
    (shown,) = drawn(lambda: trace.plot("stores"))
    assert numbers(shown) == dict(np.ndenumerate(expected))
    np.testing.assert_array_equal(outlined(shown, style.LANDING.label)[:10, :14], expected > 1)
    assert numbers(drawn(lambda: trace.plot("predicted"))[3]) == numbers(shown)
    assert (trace.stores["out"] == 1).all()


def test_a_load_that_lands_in_a_gap_is_counted_in_no_cell():
    def build(w, x, out):
        at = w.tile_origin()
        w.store(out.sampler(cols="skip"), at, w.load(x, at, w.tile_shape))

    spec = cf.Spec((3, 2), strides=(12, 4))
    program = cf.kernel(build, spec, reference=lambda x: x + 0, tile=(1, 4), work_group=(1, 1))
    (shown,) = drawn(lambda: program.trace().plot("loads"))
    assert numbers(shown) == dict(np.ndenumerate(np.array([[1, 1], [2, 1], [2, 1]])))


def test_a_stray_that_spoils_no_value_is_drawn_in_place_of_a_blank_error_map():
    def build(w, x, out):
        at = w.tile_origin()
        w.store(out.sampler(cols="skip"), at, w.load(x, at, w.tile_shape))

    spec = cf.Spec((1, 1))
    written = cf.kernel(build, spec, reference=lambda x: x + 0, tile=(1, 2), work_group=(1, 1))
    assert [shown.title for shown in drawn(written.check()._repr_html_)] == [
        "Loads of x, measured\n1 cell outside",
        "Stores of out, measured",
    ]
    sweep = doubled(spec, tile=(1, 2), mistake="no_edge").sweep(progress=False)
    assert sweep.report.headline == "Wrong, though the values are right."
    assert not any("Error" in shown.title for shown in drawn(sweep._repr_html_))


@pytest.mark.parametrize(
    ("collapse", "names"),
    [
        (1, [f"{batch},{row},0" for batch in range(3) for row in range(2)]),
        (2, ["0,0", "1,0", "1,0", "2,0", "2,0", "3,0"]),  # Once in each plane that it reaches.
    ],
)
def test_planes_have_borders_and_no_two_work_items_one_name(collapse, names):
    trace = doubled(cf.Spec((3, 5, 4)), collapse=collapse).trace()
    (owners,) = drawn(lambda: trace.plot("owner"))
    assert [label.text for label in owners.labels] == names
    for shown in (owners, *drawn(trace.plot), *drawn(trace.work_item(0, 0).plot)):
        planes = outlined(shown, "border between planes")
        assert planes[:, 0].tolist() == [1] * 5 + [2] * 5 + [3] * 5
