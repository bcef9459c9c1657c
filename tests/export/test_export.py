"""Exported programs, compiled with cc and run with no Python."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest
from support import pure

import clfuse as cf
from clfuse import export
from clfuse.export.header import header
from clfuse.runtime.oclgrind import library

DTYPES = [np.dtype(code) for code in "?bhiqBHIQefd"]
SPECS = cf.Spec((7, 9)), cf.Spec((9, 11)), cf.Spec(11)


def layer(a, b, bias):
    return np.floor(cf.relu(a @ b + bias))


def small(**options):
    return cf.fuse(layer, *SPECS, **{"tile": (4, 4), "k0": 4, "gemm": "native", **options})


def edited_to(dtype, statements, reference=lambda x: x + x, size=4):
    """An edited program, in which one work-item runs `statements` on x and out."""
    prog = cf.fuse(reference, cf.Spec(size, dtype), tile=(1, size), work_group=(1, 1))
    name = {"float32": "float", "float16": "half", "int8": "char", "uint64": "ulong"}[dtype]
    return prog.with_source(
        f"__kernel void renamed(__global {name} *x, __global {name} *out) {{ {statements} }}"
    )


@pytest.fixture(scope="module")
def compiler():
    """The cc command. A conda environment has OpenCL's header and library of its own."""
    flags = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-Wno-unused-result"]
    libraries, prefix = ["-lOpenCL", "-lm"], Path(sys.prefix)
    if sys.platform == "darwin":
        libraries = ["-framework", "OpenCL"]
    elif (prefix / "include/CL/cl.h").exists():
        flags += ["-isystem", f"{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
    header = "OpenCL/opencl.h" if sys.platform == "darwin" else "CL/cl.h"
    probe = {"input": f"#include <{header}>\n".encode(), "capture_output": True}
    if not shutil.which("cc") or subprocess.run(["cc", "-E", *flags, "-"], **probe).returncode:
        missing = pytest.fail if os.environ.get("CI") else pytest.skip
        missing("This needs cc and the OpenCL headers (ocl-icd-opencl-dev on Debian).")
    return ["cc", *flags, "host.c", "-o", "host", *libraries]


@pytest.fixture
def host(compiler, tmp_path):
    """Export a program, compile its host, and run it."""

    def run(prog, *args, device=()):
        prog.export(tmp_path, *args)
        subprocess.run(compiler, cwd=tmp_path, check=True)
        return rerun(tmp_path, *device)

    return run


def rerun(folder, *words):
    return subprocess.run(["./host", *words], cwd=folder, capture_output=True, encoding="utf-8")


def assert_passed(done):
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.endswith("PASSED\n")


def manifest_of(folder):
    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    return json.loads((folder / "manifest.json").read_text(), parse_constant=refuse)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_host_passes_a_right_kernel_on_both_of_checks_tests(host):
    done = host(small())
    assert_passed(done)
    assert "random: out has 77 right" in done.stdout
    assert "integers: out has 77 right" in done.stdout


@pytest.mark.parametrize(
    "options",
    [{"boundary": "pad"}, {"gemm": "reshaped", "v0": 2, "h0": 2}, {"gemm": "packed"}],
    ids=str,
)
def test_copies_and_packing_kernels_are_launched_too(host, tmp_path, options):
    assert_passed(host(small(**options)))
    manifest = manifest_of(tmp_path)
    assert len(manifest["launches"]) > 1
    assert "temporary" in {buffer["role"] for buffer in manifest["buffers"]}


def test_the_steps_of_a_loop_launch_one_kernel_with_their_own_numbers(host):
    def accumulate(y, a, b):
        for i in range(5):
            y = y + a[i] @ b * i
        return y

    assert_passed(host(cf.fuse(accumulate, cf.Spec((3, 4)), cf.Spec((5, 3, 2)), cf.Spec((2, 4)))))


def test_an_attention_with_a_run_time_scale(host):
    def attend(q, k, v, scale):
        return cf.attention(q, k, v, causal=True, scale=scale)

    specs = cf.Spec((2, 9, 3)), cf.Spec((2, 7, 3)), cf.Spec((2, 7, 5))
    assert_passed(host(cf.fuse(attend, *specs, 0.5, gemm="local", tile=(1, 4), work_group=(2, 2))))


def test_a_split_product(host):
    assert_passed(host(cf.fuse(np.matmul, cf.Spec((1, 300)), cf.Spec((300, 5)), gemm="split")))


def test_several_kernels_and_outputs_with_scalars_and_constants(host, tmp_path):
    weights = np.arange(15, dtype=np.float32).reshape(5, 3)

    def fn(x, h, scale, count, flag, top):
        y = x @ weights * (scale * 2) + count
        return np.where(flag, y, -y), np.minimum(y.sum(axis=0), top), h * scale

    specs = cf.Spec((6, 5)), cf.Spec(3, np.float16)
    assert_passed(host(cf.fuse(fn, *specs, 0.3, 7, True, float("inf"), tile=(2, 2))))
    manifest = manifest_of(tmp_path)
    roles = [buffer["role"] for buffer in manifest["buffers"]]
    assert (roles.count("constant"), roles.count("output")) == (1, 3)
    assert "inf" in {scalar["text"] for scalar in manifest["scalars"]}


def test_every_dtype_at_its_extremes(host):
    def extremes(dtype):
        if dtype.kind == "f":
            info = np.finfo(dtype)
            return [info.min, info.smallest_subnormal, -0.1, np.inf, -np.inf, np.nan]
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return [low, high, 0, 1, high - 1, 0x5A]  # High and 0x5A may equal a poison.

    arrays = [np.array(extremes(dtype), dtype) for dtype in DTYPES]
    done = host(cf.fuse(lambda *xs: tuple(x[::-1] for x in xs), *arrays, tile=(1, 2)), *arrays)
    assert_passed(done)
    assert done.stdout.count("has 6 right") == len(DTYPES)


def test_strides_offsets_and_gaps(host):
    x = cf.Spec((5, 6), strides=(-40, 4), offset=168)
    y = cf.Spec((5, 6), strides=(0, 8))
    out = cf.Spec((5, 6), strides=(-4, 28), offset=24)
    assert_passed(host(cf.fuse(lambda x, y: x - y, x, y, out=out, tile=(2, 4))))


def test_empty_tensors_and_those_with_no_axes(host):
    done = host(cf.fuse(lambda x, y: (x + 1, y * 2), cf.Spec((0, 3)), cf.Spec(())))
    assert_passed(done)
    assert "out0 has 0 right" in done.stdout
    assert "out1 has 1 right" in done.stdout


def test_a_hand_written_kernel_whose_reference_cannot_be_fused(host):
    def scaled(w, x, scale, out):
        column = w.global_id(0)
        w.store(out, [column], w.load(x, [column]) * scale)

    def reference(x, scale):
        return np.array([value * scale for value in np.asarray(x)])

    assert_passed(host(cf.kernel(scaled, cf.Spec(5), 1.5, reference=reference)))


@pytest.mark.parametrize("mistake", ["k_tail_dropped", "grid_rounded_down"])
def test_the_host_finds_the_same_bad_cells_as_check(host, mistake):
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(spec.shape, np.float32) for spec in SPECS]
    prog = small(mistake=mistake, boundary="partial_last")
    report, done = prog.check(*arrays), host(prog, *arrays)
    assert report.wrong + report.unwritten > 0
    assert f"{report.wrong} wrong, {report.unwritten} unwritten" in done.stdout
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "FAILED")


DOUBLE = "for (int i = 0; i < 4; i++) out[i] = x[i] + x[i];"
HALVES = "for (int i = 0; i < 4; i++) vstore_half((i == 3 ? -2 : 2) * vload_half(i, x), i, out);"


@pytest.mark.parametrize(
    ("dtype", "statements", "complaint"),
    [
        ("float32", DOUBLE + "out[2] = nextafter(out[2], 9.0f);", "out[2] is 6.00000048"),
        ("float32", DOUBLE + "out[1] = NAN;", "nan; NumPy has 4"),
        ("float16", HALVES, "out[3] is -8; NumPy has 8"),
        ("int8", DOUBLE + "out[0] = -2;", "out[0] is -2; NumPy has 2"),
        ("int8", DOUBLE.replace("i < 4", "i < 3"), "out[3] was never written"),
        ("int8", DOUBLE + "out[4] = -1;", "a stray store in or near out"),
        ("int8", DOUBLE + "x[0] = 0;", "a stray store in or near x"),
    ],
    ids=["one ulp", "nan", "half", "sign", "unwritten", "past the end", "into an input"],
)
def test_the_host_fails_a_broken_kernel(host, dtype, statements, complaint):
    done = host(edited_to(dtype, statements), np.array([1, 2, 3, 4], dtype))
    assert done.returncode == 1
    assert complaint in done.stdout


def test_64_bit_integers_are_compared_exactly(host):
    done = host(edited_to("uint64", DOUBLE + "out[0]++;"), np.full(4, 2**62, np.uint64))
    assert f"out[0] is {2**63 + 1}; NumPy has {2**63}" in done.stdout
    assert "3 right, 1 wrong" in done.stdout


def test_a_step_allows_either_side_but_nothing_between(host):
    def fn(x):
        return np.floor(np.exp(x))

    x = np.full(4, np.log(3), np.float32)
    prog = edited_to("float32", "out[0] = 2; out[1] = 3; out[2] = 2.5f; out[3] = 4;", fn)
    done = host(prog, x)
    assert "2 right, 2 wrong" in done.stdout
    assert "out[2] is 2.5" in done.stdout


def test_a_bound_that_proves_nothing_is_called_inconclusive(host):
    x = np.array([[1e8, 1, -1e8, 1]], np.float32)
    prog = cf.fuse(lambda x: x.sum(axis=1), x)
    assert prog.check(x).inconclusive == 1
    assert "0 right, 0 wrong, 0 unwritten, 1 inconclusive" in host(prog, x).stdout


def test_the_host_says_why_it_cannot_run(host, tmp_path):
    done = host(edited_to("int8", DOUBLE), device=["no such thing"])
    assert (done.returncode, "no such thing" in done.stderr) == (2, True)
    assert_passed(rerun(tmp_path))

    (tmp_path / "random.x.bin").write_bytes(b"abc")
    assert "random.x.bin has 3 bytes, not 4" in rerun(tmp_path).stderr
    next(tmp_path.glob("*.cl")).write_text("__kernel void f() { oops; }")
    done = rerun(tmp_path)
    assert (done.returncode, "does not build" in done.stderr) == (2, True)


def test_names_stay_text(host, tmp_path):
    def fn(α, a, A, alpha):
        return α + 2 * a + 3 * A + 4 * alpha

    fn.__name__ = '../%s"; */ ??/\n#error é\\'
    done = host(cf.fuse(fn, *[cf.Spec(3)] * 4))
    assert_passed(done)
    assert done.stdout.startswith(f"{fn.__name__} on ")
    manifest = manifest_of(tmp_path)
    assert manifest["function"] == fn.__name__
    assert list(manifest["tests"][0]["inputs"]) == ["α", "a", "A", "alpha"]
    names = [name.lower() for name in contents(tmp_path)]
    assert len(set(names)) == len(names)
    assert all(re.fullmatch(r"[\w.]+", name, re.ASCII) for name in names)


def run_by_manifest(folder, device):
    """A reader of version 1, as docs/export.md describes it."""
    manifest = manifest_of(folder)
    (test,) = manifest["tests"]
    context = cl.Context([device])
    queue = cl.CommandQueue(context)
    bound = {scalar["name"]: bytes.fromhex(scalar["hex"]) for scalar in manifest["scalars"]}
    for buffer in manifest["buffers"]:
        bound[buffer["name"]] = cl.Buffer(context, cl.mem_flags.READ_WRITE, buffer["size"])
        if file := buffer.get("file") or test["inputs"].get(buffer["name"]):
            cl.enqueue_copy(queue, bound[buffer["name"]], (folder / file).read_bytes())
    for launch in manifest["launches"]:
        source = (folder / launch["file"]).read_text()
        program = cl.Program(context, source).build(launch["build_options"], cache_dir=False)
        kernel = cl.Kernel(program, launch["kernel"])
        for place, argument in enumerate(launch["arguments"]):
            kernel.set_arg(place, bound[argument["binds"]])
        cl.enqueue_nd_range_kernel(queue, kernel, launch["global_size"], launch["local_size"])

    (result,) = (buffer for buffer in manifest["buffers"] if buffer["role"] == "output")
    raw = np.empty(result["size"], np.uint8)
    cl.enqueue_copy(queue, raw, bound["out"])
    return np.ndarray(result["shape"], result["dtype"], raw, result["offset"], result["strides"])


def test_the_manifest_alone_is_enough_to_run_the_program(tmp_path):
    def fn(a, b, scale):
        return a @ b * scale + np.float32([1, 2, 3])

    a, b = np.arange(10, dtype=np.float32).reshape(5, 2), np.ones((2, 3), np.float32)
    out = cf.Spec((5, 3), strides=(20, 4), offset=8)
    prog = cf.fuse(fn, a, b, 1.0, tile=(2, 2), boundary="pad", out=out)
    manifest = manifest_of(prog.export(tmp_path, a, b, 0.5))
    assert (manifest["format"], manifest["format_version"]) == ("clfuse-export", 1)

    got, (test,) = run_by_manifest(tmp_path, prog.options.device), manifest["tests"]
    np.testing.assert_array_equal(got, fn(a, b, 0.5))
    assert (tmp_path / test["outputs"]["out"]["expected"]).read_bytes() == got.tobytes()


def test_exporting_again_replaces_only_the_earlier_export(tmp_path):
    folder = tmp_path / "new" / "layer"
    assert small(boundary="pad").export(str(folder)) == folder
    (folder / "notes.cl").write_text("mine")
    edited = sorted(folder.glob("1_*.cl"))[0]
    edited.write_text("mine too")

    fresh = contents(small().export(tmp_path / "fresh"))
    assert contents(small().export(folder)) == fresh | {
        "notes.cl": b"mine",
        edited.name: b"mine too",
    }


@pytest.mark.parametrize("name", ["host.c", "manifest.json", "clfuse.sha256"])
@pytest.mark.parametrize("exported_before", [False, True])
def test_a_file_that_the_user_wrote_or_edited_stops_the_export(tmp_path, name, exported_before):
    if exported_before:
        small(tile=(2, 2)).export(tmp_path)
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(cf.ClfuseError, match=f"would overwrite .*{name}"):
        small().export(tmp_path)
    assert contents(tmp_path) == before


def test_bad_input_is_refused_and_leaves_nothing_behind(tmp_path):
    (tmp_path / "file").write_text("mine")
    for folder in (None, 3, "", "a\0b", tmp_path / "file", tmp_path / "file" / "below"):
        with pytest.raises(cf.ClfuseError, match="folder"):
            small().export(folder)
    with pytest.raises(cf.ClfuseError, match=r"takes \(a, b, bias\)"):
        small().export(tmp_path / "new", np.zeros(3))
    assert contents(tmp_path) == {"file": b"mine"}


def test_an_interrupted_export_leaves_the_earlier_one_whole(tmp_path, monkeypatch):
    small(boundary="pad").export(tmp_path / "old")
    small().export(tmp_path / "new")
    folder, old, new = tmp_path / "old", contents(tmp_path / "old"), contents(tmp_path / "new")
    replace, states = Path.replace, []

    def interrupted(source, target):
        replace(source, target)
        states.append({path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()})
        if len(states) == last:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupted)
    for last in (1, len(old), len(old) + 2, len(old) + len(new)):  # noqa: B007
        states.clear()
        with pytest.raises(KeyboardInterrupt):
            small().export(folder)
        assert contents(folder) == old
    # Had the process been killed at any step: no mixture, and nothing to run with a file missing.
    entrances = {"manifest.json", "program.h"}
    for state in states:
        whole = old if state.items() <= old.items() else new
        assert state.items() <= whole.items()
        assert not entrances & state.keys() or whole.keys() - state.keys() <= entrances


def test_the_host_builds_without_oclgrinds_optimiser(compiler, tmp_path):
    folder = tmp_path / "export"
    edited_to("float32", "").with_source(
        """__kernel void k(__global float *x, __global float *out) {
        #ifndef __OPTIMIZE__
            for (int n = 0; n < 4; n++) out[n] = x[n] + x[n];
        #endif
        }"""
    ).export(folder)
    subprocess.run(compiler, cwd=folder, check=True)
    (tmp_path / "oclgrind.icd").write_text(f"{library()}\n")
    environment = os.environ | {"OCL_ICD_VENDORS": str(tmp_path)}
    done = subprocess.run(
        ["./host", "oclgrind"], cwd=folder, env=environment, capture_output=True, encoding="utf-8"
    )
    assert_passed(done)


SHIFT = """
#include "shift.h"
__kernel void shift(__global const float *x, __global float *sums, __local float *mine,
                    const float4 by, const Range range) {
    size_t at = (get_global_id(2) * 2 + get_global_id(1)) * 4 + get_global_id(0);
    size_t l = get_local_id(0);
    mine[l] = x[at];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (at >= range.first && at < range.last) sums[at] += TWICE(mine[3 - l]) * SCALE + by.w;
}"""


def test_a_launched_kernel_takes_its_includes_defines_locals_starts_and_structs(
    host, tmp_path, tmp_path_factory
):
    home = tmp_path_factory.mktemp("kernels")
    (home / "shift.h").write_text("typedef struct { long first, last; } Range;\n")
    x, start = np.arange(24, dtype=np.float32).reshape(6, 4), np.full((6, 4), 7, np.float32)
    expected = start.copy()
    expected[1:5] += 6 * x[1:5, ::-1] + 0.5
    prog = cf.opencl(
        SHIFT,
        x,
        cf.Out((6, 4), start=start),
        cf.Local(4),
        (0, 0, 0, 0.5),
        np.array((4, 20), [("first", "i8"), ("last", "i8")]),
        global_size=(4, 2, 3),
        local_size=(4, 1, 1),
        defines={"SCALE": 3, "TWICE(v)": "(2 * (v))"},
        include=home,
        reference=lambda: expected,
    )
    (home / "shift.h").unlink()
    done = host(prog)
    assert_passed(done)
    assert "given: sums has 24 right" in done.stdout
    manifest = manifest_of(tmp_path)
    assert manifest["format_version"] == 2
    assert manifest["launches"][0]["arguments"][2] == {"name": "mine", "kind": "local", "size": 16}

    (tmp_path / "start.sums.bin").write_bytes(bytes(96))
    assert "0 right, 24 wrong" in rerun(tmp_path).stdout


def copying(count, out=None, **options):
    text = (
        "kernel void copy(global int *x, global int *y) { int i = get_global_id(0); y[i] = x[i]; }"
    )
    x = np.arange(4, dtype=np.int32)
    return cf.opencl(text, x, out or cf.Out(4, np.int32), global_size=count, **options)


def test_with_no_reference_the_host_judges_no_values_and_does_not_pass(host):
    done = host(copying(4))
    assert (done.returncode, "PASSED" in done.stdout) == (3, False)
    assert "no values were judged" in done.stdout
    done = host(copying(3))
    assert (done.returncode, "y[3] was never written" in done.stdout) == (1, True)


def test_a_kernel_with_no_arguments_and_no_results(host):
    done = host(cf.opencl('kernel void hi() { printf("hello\\n"); }', global_size=1))
    assert (done.returncode, "hello" in done.stdout) == (3, True)


def test_the_version_is_2_only_where_a_reader_of_1_would_go_wrong(tmp_path):
    def version(prog):
        return manifest_of(prog.export(tmp_path))["format_version"]

    assert version(copying(4, reference=lambda x: x, defines={"N": 4})) == 1
    assert version(copying(4, cf.Out(4, np.int32, start=0), reference=lambda x: x)) == 2
    assert version(copying(4)) == 2


@pytest.mark.parametrize(("version", "said"), [(1, "out has 6 right"), (2, "sums has 24 right")])
def test_a_released_export_passes_under_todays_host(compiler, tmp_path, version, said):
    folder = shutil.copytree(Path(__file__).parent / f"version{version}", tmp_path / "old")
    assert manifest_of(folder)["format_version"] == version
    shutil.copy(Path(export.__file__).with_name("host.c"), folder)
    (folder / "program.h").write_text(header(manifest_of(folder)))
    subprocess.run(compiler, cwd=folder, check=True)
    done = rerun(folder)
    assert_passed(done)
    assert said in done.stdout


def test_a_released_export_still_opens_and_means_the_same(tmp_path):
    old, w = Path(__file__).parent / "version1", np.float32([1, 2, 3])
    manifest = manifest_of(old)

    def scaled(x, scale):
        return x * scale + w

    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    prog = cf.fuse(scaled, x, 0.5, tile=(1, 2))
    assert np.array_equal(run_by_manifest(old, prog.options.device), scaled(x, 0.5))
    new = prog.export(tmp_path / "new", x, 0.5)
    for key in ("format_version", "buffers", "scalars", "tests"):
        assert manifest_of(new)[key] == manifest[key]
    for name in ("constant.w.bin", "given.x.bin", "given.out.expected.bin"):
        assert (new / name).read_bytes() == (old / name).read_bytes()


def test_a_hand_written_kernel_that_adds_to_its_start(host, tmp_path):
    def total(w, x, out):
        w.atomic_add(out, (0,), w.load(x, (w.global_id(0),)))

    x = np.arange(8, dtype=np.int32)
    options = {"grid": 8, "work_group": (1, 4), "start": 5}
    prog = cf.kernel(total, x, reference=lambda x: x.sum(dtype=np.int32)[None] + 5, **options)
    assert_passed(host(prog, x))
    assert manifest_of(tmp_path)["format_version"] == 2


def test_the_host_runs_updates_in_place_and_between_two_buffers(host):
    def relax(u):
        for i in range(5):
            u[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1]) / 2
            u[i] += 1

    assert_passed(host(cf.fuse(pure(relax), cf.Spec((7, 9)))))
