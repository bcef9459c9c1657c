"""The exported Python needs nothing from the notebook that it came from."""

import functools
import math

import numpy as np
import pytest
from explorer_support import Hands, rebuilt

import clfuse as cf
from clfuse.explorer.state.script import script

X = np.arange(12, dtype=np.float32).reshape(3, 4)
ROW = np.array([1, 2, 3, 4], np.float32)
FACTORS = {"inner": np.float32(3), "outer": (2, math.inf)}


def helper(x, by=FACTORS["inner"]):
    return x * by + math.pi


def mine(x: np.ndarray) -> np.ndarray:
    return helper(x) * FACTORS["outer"][0] + ROW


def closure(shift):
    return lambda x: x + shift


_, SECOND = (lambda x: x - 1), (lambda x: x * 5)


def again(explorer):
    text = script(explorer._model.scene)
    assert "yourself" not in text
    return rebuilt(text)


@pytest.mark.parametrize(
    "function", [mine, closure(ROW), SECOND, functools.partial(helper, by=7), np.floor, cf.relu]
)
def test_a_function_comes_with_what_it_uses_and_with_the_users_arrays(function):
    explorer = cf.explore(function, X[::-1].T.copy().T)
    copy = again(explorer)
    assert copy.program.source == explorer.program.source
    assert np.array_equal(copy._model.state.args[0], X[::-1])


def test_what_cannot_be_written_is_named_on_the_first_line():
    function = eval("lambda x: x + 1")
    assert script(cf.explore(function, X)._model.scene).startswith("# Define fn yourself")


def test_large_arrays_are_in_the_file_and_not_on_the_screen():
    x = np.random.default_rng(0).random((200, 200), np.float32)
    hands = Hands(cf.explore(np.negative, x))
    hands["pages"] = "export"
    assert "The saved file has them" in hands.text("script") and len(hands.text("script")) < 2000
    assert np.array_equal(rebuilt(hands.saved("save-python")[1].decode())._model.state.args[0], x)


def test_every_edit_is_exported():
    program = cf.fuse(lambda x: np.floor(-x), X, fusion=False)
    edited = program.with_source(program.source + "// both\n")
    edited = edited.with_source(program.kernels[0].source + "// first\n")
    sources = [kernel.source for kernel in again(cf.explore(edited)).program.kernels]
    assert sources == [kernel.source for kernel in edited.kernels]


def test_text_comes_with_its_launch_as_it_is_now():
    source = """__kernel void add(
        int n, __global const float *x, __local float *t, __global float *y) {
        int i = get_global_id(0);
        if (i < n) y[i] += STEP * x[i];
    }"""
    given = {"global_size": 4, "defines": {"STEP": 1}, "reference": lambda x: 3 * x}
    explorer = cf.explore(cf.opencl(source, 4, ROW, cf.Local(4), cf.Out(4, start=ROW), **given))
    explorer.set_options(defines={"STEP": 2}, global_size=8)
    copy = again(explorer)
    assert copy.global_size == (8,) and copy.program.check().outcome == "right"
    for each in (explorer, copy):
        each._model.worker.wait()


def test_a_written_kernel_keeps_its_grid_and_its_start():
    def build(writer, x, out):
        writer.comment("nothing yet")

    program = cf.kernel(build, X, reference=np.negative, grid=(2, 5), start=0)
    explorer = cf.explore(program)
    copy = again(explorer)
    assert copy.program.source == program.source
    assert copy.program.kernels[0].global_size == program.kernels[0].global_size
    for each in (explorer, copy):
        each._model.worker.wait()
        assert not each._model.error
