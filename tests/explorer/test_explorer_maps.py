"""The maps can be read: at any size, zoomed in, and for tensors of any shape."""

import itertools

import numpy as np
import pytest
from maps_support import Eyes
from support import layer, operands

import clfuse as cf
from clfuse.explorer.maps.planes import Plane
from clfuse.plots.draw import style
from clfuse.plots.draw.cells import borders
from clfuse.plots.draw.text import brief
from clfuse.plots.draw.viewport import corners

NATIVE = {"gemm": "native", "work_group": (1, 1)}


def block(rows, columns):
    return set(itertools.product(rows, columns))


@pytest.mark.parametrize("room", [(430, 330), (520, 400), (900, 700)])
def test_cells_stay_large_enough_to_tell_apart(room):
    eyes = Eyes(layer, *operands(37, 53, 19), tile=(3, 5), work_item=(6, 5), room=room, **NATIVE)
    assert eyes.table("out")["cell"] >= 5
    assert eyes.outlined("out", "stores") == block(range(16, 19), range(23, 28))


def test_a_tile_far_from_the_edges_has_all_four_sides():
    cells = Eyes(preset="large", work_item=(500, 250)).cells("out")
    (mask,) = (mask for mask, key in cells.borders if key.label == "stores")
    assert len(borders(cells.window, mask)) == 4


def test_a_window_on_an_image_is_a_rectangle_in_each_channel():
    x, w = cf.Spec((1, 6, 7, 2)), cf.Spec((3, 3, 2, 4))
    eyes = Eyes(cf.conv2d, x, w, tile=(1, 4), collapse=2, work_group=(1, 1), work_item=(7, 0))
    assert eyes.filled("x", style.BLUE) == block(range(1, 4), [2, 3, 4, 9, 10, 11])
    eyes.click("x", 2, 10)
    assert eyes.model.state.cell == ("x", (0, 2, 3, 1))


def test_a_bordered_copy_is_drawn_as_an_image_too():
    x, w = cf.Spec((1, 4, 5, 2)), cf.Spec((3, 3, 2, 4))
    options = {"gemm": "packed", "tile": (1, 4), "work_group": (1, 1), "work_item": (7, 0)}
    eyes = Eyes(lambda x, w: cf.conv2d(x, w, padding=1), x, w, **options)
    assert eyes.filled("x_bordered", style.BLUE) == block(range(1, 4), [2, 3, 4, 9, 10, 11])


@pytest.mark.parametrize(
    "plane",
    [
        Plane("image", (2, 3, 4, 3), (6, 12), channels=3),
        Plane("long", (37,), (3, 16), length=37),
        Plane("stack", (2, 3, 5), (6, 5)),
    ],
    ids=lambda plane: plane.tensor,
)
def test_a_planes_ways_in_and_out_agree(plane):
    numbers = np.arange(np.prod(plane.tensor_shape)).reshape(plane.tensor_shape)
    rows, columns = plane.cells(np.argwhere(numbers >= 0)).T
    assert (plane.flat(rows, columns) == numbers.ravel()).all()
    assert (plane.of(numbers)[rows, columns] == numbers.ravel()).all()
    assert (plane.take(numbers, corners(plane.shape), -1) == plane.of(numbers, -1)).all()


def test_stacked_matrices_have_borders():
    plane = Plane("stack", (2, 3, 5), (6, 5))
    assert plane.blocks(corners(plane.shape))[:, 0].tolist() == [1, 1, 1, 2, 2, 2]


def test_a_long_vector_wraps():
    eyes = Eyes(np.negative, cf.Spec(200), tile=(1, 8), work_group=(1, 1), work_item=(0, 3))
    assert eyes.table("out")["shape"] == (13, 16)
    assert eyes.outlined("out", "stores") == block([1], range(8, 16))
    eyes.click("out", 12, 3)
    assert (eyes.explorer.work_item, eyes.model.state.cell) == ((0, 24), ("out", (195,)))


def test_a_packing_kernel_copies_its_input_and_owns_what_it_packs():
    eyes = Eyes(preset="reshaped", kernel=0)
    assert eyes.note("a", 4, 4) == "work-item (1, 1), copied once"
    assert not any(key.label.startswith("stored by") for key in eyes.cells("a").keys)
    eyes["views"] = "owners"
    eyes.wait()
    cell = min(eyes.outlined("a_interleaved", "stores"))
    assert eyes.note("a_interleaved", *cell) == "work-item (1, 1), stored once"


def test_under_pad_the_outline_and_the_accesses_reach_into_the_padding():
    eyes = Eyes(preset="pad")
    for view in ("regions", "accesses"):
        eyes["views"] = view
        eyes.wait()
        assert eyes.outlined("out", "stores") == block(range(12, 16), range(16, 24))
        padding = block(range(16), range(24)) - block(range(15), range(22))
        assert eyes.filled("out", style.PALE) == padding


def test_a_zoom_shows_the_data_and_then_the_results():
    rng = np.random.default_rng(0)
    a, b, bias = (rng.integers(-9, 9, x.shape).astype(x.dtype) for x in operands(37, 53, 19))
    eyes = Eyes(layer, a, b, bias, view="regions", **NATIVE)
    whole = eyes["picture"].png
    for name, values, at in (("a", a, (20, 9)), ("out", layer(a, b, bias), (36, 52))):
        eyes.zoom(name, *at, 38)
        (table,) = eyes["picture"].maps
        numbers = eyes.numbers(name)
        assert table["cell"] >= 36 and at in numbers and eyes.cells(name).shows_data(27)
        assert all(number == values[cell] for cell, number in numbers.items())
    eyes.zoom()
    assert eyes["picture"].png == whole


def test_a_zoom_reaches_the_middle_of_a_large_tensor_and_follows_the_selection():
    eyes = Eyes(preset="large")
    eyes.zoom("out", 2000, 2000, 18)
    assert eyes.note("out", 2000, 2000).startswith("work-item (500, 250)")
    assert not len(borders(eyes.cells("out").window, eyes.cells("out").inside))
    eyes["item-row"] = 700
    assert eyes.outlined("out", "stores") == block(range(2797, 2801), range(3))


@pytest.mark.parametrize(
    ("number", "length", "text"),
    [
        (3.0, 4, "3"),
        (0.88451, 5, "0.885"),
        (-0.629, 4, "-.63"),
        (123456, 5, "1.2e5"),
        (1.04e-7, 4, "1e-7"),
        (float("nan"), 4, "nan"),
        (-float("inf"), 4, "-inf"),
        (True, 4, "1"),
    ],
)
def test_a_number_is_cut_to_fit_its_cell(number, length, text):
    assert brief(number, length) == text
