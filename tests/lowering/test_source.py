"""The generated OpenCL is part of the product. UPDATE_GOLDEN=1 rewrites the files to read."""

import math
import os
import re
from pathlib import Path

import numpy as np
import pytest
from support import affine, generic_source, layer, operands, small_integers

import clfuse as cf
from clfuse.core.errors import BuildError
from clfuse.core.target import Target
from clfuse.lowering.launch import Text
from clfuse.lowering.replan import edit
from clfuse.runtime import devices


def dense(a, b, bias):
    return cf.relu(a @ b + bias)


def quantise(x, scale):
    return cf.cast(np.round(x * scale), np.int8, saturate=True)


def quantised_layer(a, b, bias, za, zb):
    sums = (a.astype(np.int32) - za) @ (b.astype(np.int32) - zb) + bias
    return np.clip(sums >> 8, -128, 127).astype(np.int8)


def convolve(image, weights):
    return cf.relu(cf.conv2d(image, weights, padding=1))


def layer_norm(x, gain, bias):
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * gain + bias


def add_transpose(x, y):
    return x.T + y


def pool(image):
    return cf.avg_pool2d(image, 3, stride=2, padding=1)


def attend(q, k, v):
    return cf.attention(q, k, v, causal=True)


def heads(dtype):
    return [cf.Spec((12, 200, 64), dtype)] * 3


RAGGED, SMALL = operands(37, 53, 21), {"tile": (4, 4), "work_group": (1, 1)}
LAYER = [cf.Spec((2, 8, 12, 16)), cf.Spec((3, 3, 16, 32))]
PLANES = [cf.Spec((300, 257)), cf.Spec((257, 300))]
DOT = {"gemm": "dot", "tile": (4, 3), "work_group": (1, 1), "k0": 8}
NATIVE_HALF = {"accumulate": "float16", "target": Target(has_float16=True)}
BYTES = [cf.Spec((64, 128), np.uint8), cf.Spec((128, 128), np.int8), cf.Spec(128, np.int32), 3, 5]
KEYS_OF_16 = {"tile": (8, 8), "work_group": (8, 8), "k0": 2}
KEYS_OF_64 = {"tile": (4, 8), "work_group": (16, 8), "k0": 4}
GOLDEN = {
    "gemm_8_bit": (quantised_layer, BYTES, {}),
    "gemm_partial_first": (dense, RAGGED, SMALL),
    "gemm_partial_last": (dense, RAGGED, {**SMALL, "boundary": "partial_last", "k0": 1}),
    "gemm_reshaped": (dense, operands(32, 48, 16), {**SMALL, "v0": 2, "h0": 4}),
    "gemm_local": (dense, operands(256, 256, 64), {"gemm": "local", "tile": (8, 8)}),
    "gemm_mma": (dense, operands(200, 256, 96, np.float16), {"gemm": "mma", "tile": (4, 8)}),
    "gemm_packed": (dense, operands(37, 48, 21), {"gemm": "packed", "tile": (6, 16), "k0": 1}),
    "gemm_native_half": (dense, [cf.Spec(s.shape, "f2") for s in RAGGED], SMALL | NATIVE_HALF),
    "gemm_dot": (lambda a, b: a @ b.T, [cf.Spec((12, 67)), cf.Spec((9, 67))], DOT),
    "matrix_vector": (lambda a, x: a @ x, [cf.Spec((500, 1024)), cf.Spec(1024)], {}),
    "vector_matrix": (lambda x, a: x @ a, [cf.Spec(2003), cf.Spec((2003, 256))], {}),
    "gram": (lambda a: a.T @ a, [cf.Spec((10007, 64))], {}),
    "transpose_local": (add_transpose, PLANES, {}),
    "transpose_native": (add_transpose, PLANES, {"gemm": "native"}),
    "elementwise_guard": (quantise, [cf.Spec((37, 53)), 1.0], {**SMALL, "boundary": "guard"}),
    "conv2d": (convolve, [cf.Spec((1, 9, 8, 4)), cf.Spec((3, 3, 4, 8))], SMALL),
    "conv2d_packed": (convolve, LAYER, {"gemm": "packed", "tile": (6, 8), "work_group": (4, 1)}),
    "conv2d_local": (convolve, LAYER, {"gemm": "local", "tile": (4, 4), "work_group": (8, 8)}),
    "attention_local": (attend, heads(np.float32), {"gemm": "local", **KEYS_OF_16}),
    "attention_mma": (attend, heads(np.float16), {"gemm": "mma", **KEYS_OF_64}),
    "attention": (attend, [cf.Spec((2, 22, 8))] * 3, {**SMALL, "tile": (4, 8)}),
    "attention_packed": (attend, [cf.Spec((2, 256, 32))] * 3, {"gemm": "packed"}),
    "attention_dot": (cf.attention, [cf.Spec((2, n, 16)) for n in (1, 200, 200)], {"gemm": "dot"}),
    "softmax": (cf.softmax, [cf.Spec((8, 256))], {}),
    "layer_norm": (
        layer_norm,
        [cf.Spec((8, 37)), cf.Spec(37), cf.Spec(37)],
        {"tile": (1, 4), "work_group": (1, 1)},
    ),
    "variance": (lambda x: x.var(1), [cf.Spec((8, 37))], {}),
    "long_sum": (lambda x: x.sum(), [cf.Spec(100_003)], {"k0": 4}),
    "row_sums_shared": (lambda x: x.sum(1), [cf.Spec((500, 203))], {}),
    "column_sums": (lambda x: (x * x).sum(0), [cf.Spec((5000, 64))], {}),
    "sums_of_runs": (lambda x: x.sum((0, 2)), [cf.Spec((20, 16, 67))], {}),
    "avg_pool2d": (pool, [cf.Spec((2, 9, 11, 8))], {}),
}


@pytest.mark.parametrize("name", GOLDEN)
def test_the_source_equals_its_golden_file(name):
    fn, specs, options = GOLDEN[name]
    source, path = (
        generic_source(fn, *specs, **options),
        Path(__file__).parents[1] / f"golden/{name}.cl",
    )
    if os.environ.get("UPDATE_GOLDEN"):
        path.write_text(source)
    assert source == path.read_text()


def test_a_ragged_layer_fits_on_two_screens():
    assert len(generic_source(dense, *RAGGED, **SMALL).splitlines()) <= 80


@pytest.mark.parametrize("name", ["softmax", "variance", "long_sum", "conv2d", "elementwise_guard"])
def test_no_variable_is_told_from_another_by_a_number(name):
    fn, specs, options = GOLDEN[name]
    assert not re.findall(
        r"\b(?:acc|partial|term|row)\w*_2\b", generic_source(fn, *specs, **options)
    )


def test_every_header_gives_the_sizes_of_its_launch():
    def copy(w, x, out):
        at = w.tile_origin()
        w.store(out, at, w.load(x, at))

    programs = [
        cf.fuse(lambda a, b, bias: cf.softmax(a @ b + bias), *RAGGED, gemm="reshaped"),
        cf.fuse(
            lambda x: x + 1, cf.Spec((2, 5, 7)), tile=(2, 2), work_group=(2, 3), boundary="pad"
        ),
        cf.kernel(copy, cf.Spec((4, 6)), reference=lambda x: x + 0),
    ]
    for kernel in (kernel for program in programs for kernel in program.kernels):
        sizes = f"global size {kernel.global_size} and local size {kernel.local_size}"
        assert f"// Launch with {sizes}." in kernel.source


@pytest.mark.parametrize(("old", "new"), [((5, 8), (13, 20)), ((8, 7), (4, 19))])
def test_the_headers_formula_gives_the_launch_for_other_sizes(old, new):
    first, second = (cf.fuse(lambda x: x + 1, cf.Spec(shape), **SMALL) for shape in (old, new))
    (formula,) = re.findall(r"the global size is (.*)\.", first.source)
    names = {"M": new[0], "N": new[1], "M0": 4, "N0": 4, "ceil": math.ceil}
    assert eval(formula, names) == second.kernels[0].global_size


def test_a_kernel_has_a_readable_name_and_its_own_config_id():
    program = cf.fuse(layer, *RAGGED, gemm="native", **SMALL)
    (kernel,) = program.kernels
    assert kernel.name == "gemm_add_relu_floor"
    assert kernel.config_id.startswith("gemm_add_relu_floor_f32_37x53_tile4x4_partial_first_")
    assert (kernel.global_size, kernel.local_size) == ((14, 10), (1, 1))
    assert program.replace(k0=2).kernels[0].config_id != kernel.config_id


def test_a_kernel_is_built_once_in_a_process(monkeypatch):
    built, build = [], devices.build
    monkeypatch.setattr(devices, "build", lambda *args: built.append(args) or build(*args))
    for _ in range(2):
        program = cf.fuse(lambda x: x + 0.123456, cf.Spec(3))
        program(np.ones(3, np.float32))
        program.check()
    assert len(built) == 1


def test_options_never_set_are_derived_again():
    program = cf.fuse(affine, *operands(64, 64, 64), k0=2)
    changed = program.replace(gemm="local", tile=(2, 2))
    assert (changed.options.k0, changed.options.work_group) == (2, (8, 16))
    assert changed.replace(gemm=None, tile=None).source == program.source


def test_sizes_can_be_redefined_for_the_same_leftovers_only():
    def redefined(m, n, k):
        arrays = small_integers(*operands(m, n, k))
        old, new = (cf.fuse(dense, *specs, **SMALL, k0=4) for specs in (RAGGED, arrays))
        program = cf.Program(
            edit(
                new._plan,
                {0: Text(old.source, 60, tuple(zip("MNK", map(str, (m, n, k)), strict=True)))},
            ),
            new.options.device,
        )
        np.testing.assert_array_equal(program(*arrays), dense(*arrays))

    redefined(9, 13, 5)
    with pytest.raises(BuildError, match="other leftovers"):
        redefined(10, 13, 5)


def test_the_source_of_several_kernels_builds_as_one_file():
    program = cf.fuse(lambda a, b, bias: cf.softmax(a @ b + bias), *RAGGED, gemm="reshaped")
    device = program.options.device
    context = cf.runtime.session.session_on(device).context
    names = devices.build(context, device, program.source, ()).kernel_names.split(";")
    assert sorted(names) == sorted(kernel.name for kernel in program.kernels)
