"""Every size that a kernel's text offers as -D really works."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import GENERAL_FORMS

import clfuse as cf
from clfuse.analysis.sweep.dimensions import at_shape, dimensions_of
from clfuse.core.tiling import STRATEGIES
from clfuse.lowering.replan import offered_sizes
from clfuse.program import plan_of

# Each function, and its arguments' shapes in terms of m, n and k.
FUNCTIONS = {
    "chain": (lambda x, y: np.maximum(x * 2, y), "mn", "n"),
    "batch": (lambda x, y: x + y, "kmn", "m1"),
    "transpose": (lambda x, y: x + y.T, "mn", "nm"),
    "square": (lambda x: x + x.T, "mm"),
    "slice": (lambda x: x[:, 1:] - x[:, :-1], "mn"),
    "row sum": (lambda x: x.sum(1), "mk"),
    "column mean": (lambda x: x.mean(1), "mkn"),
    "two axes": (lambda x: x.mean((1, 2)), "mnk"),
    "axes apart": (lambda x: x.mean((0, 2)), "mnk"),
    "variance": (lambda x: x.var(1), "mk"),
    "sample deviation": (lambda x: x.std(1, ddof=1), "mk"),
    "scaled by a size": (lambda a, b: a @ b / np.sqrt(len(b)), "mk", "kn"),
    "softmax": (cf.softmax, "mk"),
    "product": (lambda a, b, bias: a @ b + bias, "mk", "kn", "n"),
    "gram": (lambda a: a @ a.T, "mk"),
    "vector": (lambda a, x: a @ x, "mk", "k"),
    "two layers": (lambda x, w, v: cf.relu(x @ w) @ v, "mk", "kn", "nm"),
    "conv2d": (cf.conv2d, "2mnk", "22k3"),
    "pool": (lambda x: cf.avg_pool2d(x, 2, 1) + 1, "2mnk"),
}
SIDE = st.integers(1, 4)


def fused(name, sizes, **options):
    fn, *shapes = FUNCTIONS[name]
    sizes = dict(zip("mnk", sizes, strict=True))
    specs = [cf.Spec([sizes.get(axis) or int(axis) for axis in shape]) for shape in shapes]
    return cf.fuse(fn, *specs, **options)


def without_sizes(launch):
    """The code, less its comments and the defaults that -D replaces."""
    defaults = tuple(f"#define {name} " for name in offered_sizes(launch))
    lines = (line.partition("//")[0].rstrip() for line in launch.source.splitlines())
    return [line for line in lines if line and not line.startswith(defaults)]


@pytest.mark.parametrize("name", FUNCTIONS)
@settings(max_examples=8)
@given(
    sizes=st.tuples(*[st.integers(2, 14)] * 3),
    options=st.fixed_dictionaries(
        {
            "tile": st.tuples(SIDE, SIDE),
            "work_group": st.tuples(SIDE, SIDE),
            "k0": SIDE,
            "boundary": st.sampled_from(STRATEGIES),
            "gemm": st.sampled_from(GENERAL_FORMS),
        }
    ),
)
def test_an_offered_size_is_all_that_differs_in_the_text_for_another(name, sizes, options):
    program = fused(name, sizes, **options)
    plan = plan_of(program)
    for place, launch in enumerate(plan.kernels):
        if not (offered_sizes(launch) and launch.group):
            continue
        try:
            dimensions = dimensions_of(plan_of(program.with_source(launch.source, place)))
        except cf.ClfuseError:  # The function itself fixes them.
            continue
        shape = [d.extent.size + (0 if d.is_held else (d.period or 0) * 2) for d in dimensions]
        again = at_shape(plan, dimensions, tuple(shape)).kernels[place]
        assert without_sizes(again) == without_sizes(launch)


@pytest.mark.parametrize("name", ["square", "two axes", "gram"])
def test_the_text_runs_right_at_the_sizes_that_it_offers(name):
    program = fused(name, (5, 3, 7), tile=(2, 3), k0=2, work_group=(1, 1))
    sweep = program.with_source(program.source).sweep(progress=False)
    assert sweep.ok and len(sweep.results) >= 3


def test_a_padding_kernel_does_not_borrow_the_names_of_another():
    assert fused("axes apart", (2, 2, 7), tile=(3, 1), boundary="pad").check().ok


@pytest.mark.parametrize(
    ("name", "offered"), [("variance", "MN"), ("sample deviation", ""), ("scaled by a size", "")]
)
def test_text_with_a_number_made_from_a_size_offers_none(name, offered):
    (launch,) = plan_of(fused(name, (8, 5, 36), k0=4)).kernels
    assert "".join(offered_sizes(launch)) == offered
