"""Source that a user typed runs in a child process, and cannot take the notebook down."""

import textwrap

import numpy as np
import psutil
import pytest
from jupyter_client.manager import start_new_kernel
from support import small_integers

import clfuse as cf
from clfuse.core.errors import BuildError, UnsupportedError

COPY = """
#ifndef M
#define M 5
#endif
#ifndef N
#define N 7
#endif
__kernel void twice(__global const float *x, __global float *out)
{
    const int row = get_global_id(1);
    for (int col = get_global_id(0) * 2; col < get_global_id(0) * 2 + 2; col++)
        if (col < N) out[row * N + col] = 2 * x[row * N + col];
}
"""


@pytest.fixture(scope="module")
def program():
    options = {"tile": (1, 2), "work_group": (1, 1), "boundary": "partial_last"}
    return cf.fuse(lambda x: 2 * x, cf.Spec((5, 7)), **options)


def test_edited_source_runs_with_the_same_arguments(program):
    edited, (x,) = program.with_source(COPY), small_integers((5, 7))
    assert edited.source == COPY != program.source
    np.testing.assert_array_equal(edited(x), 2 * x)
    report = edited.check()
    assert report.ok and report.results["out"].written.all()


def test_a_report_has_the_written_cells_and_its_findings(program):
    report = program.with_source(COPY.replace("col < N", "col != 2")).check()
    assert not report.results["out"].written[:, 2].any()
    findings = [(found.message, found.line, found.work_item) for found in report.findings]
    assert ("Invalid write of size 4 at global memory", 12, (4, 3)) in findings
    assert "1 store fell outside out" in repr(report)


def test_a_cell_that_holds_a_stray_loads_value_is_wrong_and_not_unwritten(program):
    report = program.with_source(COPY.replace("2 * x[row * N", "x[(row + M) * N")).check()
    assert (report.wrong, report.unwritten) == (35, 0)


def test_a_race_is_among_the_findings(program):
    report = program.with_source(COPY.replace("out[row * N + col]", "out[col]")).check()
    assert any("race" in found.message and found.line == 12 for found in report.findings)


def test_a_build_error_shows_its_line_with_a_caret(program):
    with pytest.raises(BuildError) as caught:
        program.with_source(COPY.replace("2 * x[", "2 * y["))(np.ones((5, 7), np.float32))
    _, head, line, caret = str(caught.value).splitlines()[:4]
    assert head.startswith("line 12:")
    assert line[caret.index("^")] == "y"


def test_general_text_is_swept_over_every_leftover(program):
    assert program.with_source(COPY).sweep(progress=False).ok
    sweep = program.with_source(COPY.replace("if (col < N) ", "")).sweep(progress=False)
    assert sweep.results == {(m, n): n % 2 == 0 for m, n in sweep.results}
    assert sweep.results.keys() >= {(m, n) for m in (1, 2, 3) for n in (1, 2, 3, 4)}


def test_generated_text_is_swept_over_its_own_leftovers(program):
    sweep = program.with_source(program.source + "// edited\n").sweep(progress=False)
    assert sweep.ok
    assert {n for _, n in sweep.results} == {3, 5, 7}


def test_text_with_several_kernels_stands_for_each_of_them():
    specs = cf.Spec((5, 3)), cf.Spec((3, 7)), cf.Spec((7, 3))
    program = cf.fuse(lambda x, w, v: x @ w @ v, *specs, tile=(2, 2))
    text = program.source.replace("fma(", "fma(2 * ", 1)
    edited = program.with_source(text)
    assert edited.source == text
    assert edited.check().wrong == 15
    with pytest.raises(UnsupportedError, match="Edit one kernel"):
        edited.sweep()


def test_the_sweep_of_a_local_gemm_keeps_the_leftovers_of_its_blocks():
    options = {"gemm": "local", "tile": (2, 1), "work_group": (2, 2), "k0": 2}
    program = cf.fuse(np.matmul, cf.Spec((11, 1)), cf.Spec((1, 1)), **options)
    sweep = program.with_source(program.source).sweep(progress=False)
    assert sweep.ok and [m for m, _, _ in sweep.results] == [7, 11, 15]


@pytest.mark.parametrize(
    ("fn", "spec", "remedy"),
    [
        (lambda x: x[:, 1:] - x[:, :-1], cf.Spec((5, 8)), "every size and stride"),
        (cf.relu, cf.Spec((5, 7), strides=(40, 4)), "every size and stride"),
        (cf.relu, cf.Spec((301, 1001)), "not flattened"),
    ],
)
def test_text_with_its_sizes_built_in_cannot_be_swept(fn, spec, remedy):
    program = cf.fuse(fn, spec)
    with pytest.raises(UnsupportedError, match=remedy):
        program.with_source(program.source).sweep()


def test_what_needs_the_ir_points_to_check(program):
    edited = program.with_source(COPY)
    for attempt in (edited.tune, lambda: edited.replace(tile=(2, 2))):
        with pytest.raises(UnsupportedError, match=r"check\(\)"):
            attempt()


def test_accidents_leave_a_live_kernel_and_no_stray_process():
    manager, client = start_new_kernel()

    def run(code):
        printed = []
        reply = client.execute_interactive(
            textwrap.dedent(code),
            timeout=180,
            output_hook=lambda message: printed.append(message["content"].get("text", "")),
        )
        assert reply["content"]["status"] == "ok", reply["content"]
        return "".join(printed)

    try:
        run(f"""
            import clfuse as cf
            text = {COPY!r}
            program = cf.fuse(lambda x: 2 * x, cf.Spec((5, 7)), tile=(1, 2), work_group=(1, 1))
        """)
        for old, new, limit, message in [
            ("out[row * N + col]", "((volatile int *)&col)[(col + 1L) << 40]", 60, "crashed"),
            ("col++)", "col++) while (((volatile __global float *)x)[0] != 9)", 2, "never ends"),
            ("col++)", "col++", 60, "does not build"),
        ]:
            edit = f"text.replace({old!r}, {new!r}), time_limit={limit}"
            assert message in run(f"print(program.with_source({edit}).check())")
            children = psutil.Process(manager.provisioner.pid).children(recursive=True)
            assert len(children) == (message == "does not build")  # That one is kept warm.
        assert run("print(program.check().ok)").endswith("True\n")
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
