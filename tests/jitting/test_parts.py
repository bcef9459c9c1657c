"""A change to a small part of an argument costs that part."""

import numpy as np
import pytest

import clfuse as cf


def row(a):
    a[3] += 1


def column(a):
    a[:, 0] = 0


def every_hundredth(a):
    a[::100, ::-1] = np.arange(300)


def diagonal(a):
    np.fill_diagonal(a, a[0])


def swap(a):
    kept = a[2].copy()
    a[2] = a[390]
    a[390] = kept


def walls(a):
    a[0], a[-1] = 0, 1
    a[:, -1] = a[:, -2]


def first_rows(a):
    for i in range(1, 20):
        a[i, :40] += a[i - 1, :40]


def read_back(a):
    a[3] *= 2
    return a[2:5, 7]


@pytest.mark.parametrize(
    "fn", [row, column, every_hundredth, diagonal, swap, walls, first_rows, read_back]
)
def test_no_kernel_copies_the_argument(fn):
    ours = np.random.default_rng(0).integers(9, size=(400, 300)).astype(np.float32, order="F")
    theirs, jitted = ours.copy(), cf.jit(fn)
    assert jitted.program(ours).cost().bytes_stored < ours.nbytes / 30
    np.testing.assert_array_equal(jitted(ours), fn(theirs))
    np.testing.assert_array_equal(ours, theirs)


def test_a_part_that_is_set_to_one_number_can_be_right():
    assert cf.jit(column).program(np.ones((5, 4), np.float32)).check().outcome == "right"
