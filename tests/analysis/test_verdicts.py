"""A check says Right only if a wrong kernel would have failed, and blames whoever is at fault."""

import dataclasses

import numpy as np
import pytest
from support import affine, operands

import clfuse as cf
from clfuse.analysis.check.samples import telling_samples
from clfuse.graph import operators
from clfuse.runtime import devices

X = cf.Spec((5, 24))


def cell_by_cell(formula, reference, spec=X):
    def build(w, x, out):
        at = w.tile_origin()
        w.store(out, at, formula(w, w.load(x, at)))

    return cf.kernel(build, spec, reference=reference)


@pytest.mark.parametrize(
    ("formula", "reference"),
    [
        (lambda w, x: w.max(x, 0), lambda x: cf.bounded_relu(x, 6)),
        (lambda w, x: x * np.nan, lambda x: np.log(x - 100)),
        (lambda w, x: x * 0, lambda x: cf.relu(x - 5e4)),
        (lambda w, x: x * 3, lambda x: np.minimum(x * 3, 1e7)),
        (lambda w, x: x, lambda x: np.where(x == 7, 0, x)),
        (lambda w, x: x, lambda x: np.where((x > 2.5) & (x < 2.501), 0, x)),
        (lambda w, x: x, lambda x: np.where(np.isnan(x), 0, x)),
        (lambda w, x: x, lambda x: np.where(abs(x) < 1e-9, 1, x)),
        (lambda w, x: w.select(x >= 1.5, x, 0), lambda x: np.where(x > 1.5, x, 0)),
        (lambda w, x: w.min(x, 40), lambda x: x + 0),  # The branch is the kernel's alone.
        (
            lambda w, x: x,
            lambda x: np.array([[min(v, 500) for v in row] for row in x.tolist()], "f4"),
        ),
    ],
)
def test_samples_find_a_fault_that_ordinary_values_hide(formula, reference):
    assert cell_by_cell(formula, reference).check().outcome == "wrong"


@pytest.mark.parametrize(
    "fn",
    [
        lambda x, y: np.log(x - 100).sum(-1),
        lambda x, y: np.sqrt(x) + np.log(-3 - y),
        lambda x, y: np.log(x * (1 - x)) * y,
        lambda x, y: x**y,
    ],
)
def test_samples_stay_in_the_domain(fn):
    plan = cf.fuse(fn, X, X)._plan
    first, *_ = telling_samples(plan)
    assert np.isfinite(fn(**first.arguments(plan))).all()


@pytest.mark.parametrize(
    ("fn", "arrays", "why"),
    [
        (lambda x: x * 0 + 2, (), "out is 2.0 wherever"),
        (lambda x: np.log(-1 - x * x), (), "NaN in every cell"),
        (lambda x: np.where(np.sin(x) > 2, 0, x), (), "greater never gives true"),
        (lambda x: cf.bounded_relu(x, 6), (np.linspace(-1, 6, 120).reshape(5, 24),), "over 6"),
        (lambda x: x[:0], (), "no cells"),
    ],
)
def test_a_check_that_could_not_have_failed_says_why(fn, arrays, why):
    report = cf.fuse(fn, X).check(*(x.astype(np.float32) for x in arrays))
    assert (report.ok, report.outcome) == (True, "inconclusive")
    assert repr(report).startswith("Inconclusive") and why in report.headline


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: cf.relu(cf.relu(x)),
        lambda x: np.clip(x.sum(), -1e4, 1e4),
        lambda x: np.log(x - 100),
        lambda x: x.max() > 0,
    ],
)
def test_a_right_kernel_is_right_when_samples_can_reach_its_branches(fn):
    assert cf.fuse(fn, X).check().outcome == "right"


def test_the_smallest_change_to_the_function_is_named():
    scale = [1.0]
    program = cf.fuse(lambda x: x * scale[0], X)
    scale[0] = 1.0002
    report = program.check()
    assert report.outcome == "wrong" and report.kernel is None
    assert "has changed" in repr(report) and "clfuse's" not in repr(report)


@pytest.mark.parametrize(
    ("flaw", "words"),
    [
        ({"reference": np.ceil, "lower": lambda w, x: w.ceil(x)}, "differs in"),
        ({"promote": lambda kinds: (np.dtype("f8"),) * 2}, "float64 where NumPy has float32"),
    ],
)
def test_a_fault_in_capture_is_blamed_on_clfuse(monkeypatch, flaw, words):
    flawed = dataclasses.replace(operators.OPERATORS["floor"], **flaw)
    monkeypatch.setitem(operators.OPERATORS, "floor", flawed)
    report = cf.fuse(lambda x: np.floor(x), X).check()
    assert report.outcome == "wrong"
    assert words in repr(report) and "not yours" in repr(report) and "changed" not in repr(report)


def test_a_stray_load_is_one_verdict_for_the_kernel_and_for_its_text():
    options = {"tile": (4, 4), "boundary": "partial_last", "mistake": "bias_overread"}
    program = cf.fuse(affine, *operands(5, 7, 3), **options)
    for each in (program, program.with_source(program.source)):
        report = each.check()
        assert (report.headline, report.wrong) == ("Wrong, though the values are right.", 0)


def network(x, *weights):
    for w in weights:
        x = cf.relu(x @ w)
    return x


@pytest.fixture(scope="module")
def deep():
    return cf.fuse(network, cf.Spec((4, 64)), *[cf.Spec((64, 64))] * 20)


def test_twenty_layers_leave_no_cell_inconclusive(deep):
    report = deep.check()
    assert (report.outcome, report.inconclusive) == ("right", 0)


@pytest.mark.parametrize("layer", [0, 9, 19])
def test_an_error_of_one_percent_is_found_in_its_layer(deep, layer):
    source = deep.kernels[layer].source
    assert source.count("? 0.0f : acc") > 0
    report = deep.with_source(source.replace("? 0.0f : acc", "? 0.0f : 1.01f * acc"), layer).check()
    assert (report.outcome, report.kernel) == ("wrong", layer)
    assert report.wrong > 0 and f"kernel {layer}, {deep.kernels[layer].name}" in repr(report)


def test_a_device_may_flush_denormals_if_it_says_so(monkeypatch):
    x = np.linspace(-1e-37, 1e-37, 120, dtype=np.float32).reshape(5, 24)
    device = devices.choose(None)
    own, build = devices.target_of(device), devices.build

    def flushing(context, device, source, options):
        return build(context, device, source, (*options, "-cl-denorms-are-zero"))

    monkeypatch.setattr(devices, "build", flushing)
    for keeps, outcome in [(True, "wrong"), (False, "right")]:
        target = dataclasses.replace(own, keeps_denormals=keeps)
        monkeypatch.setattr(devices, "target_of", lambda _, target=target: target)
        assert cf.fuse(lambda x: x * 0.3125, x).check(x).outcome == outcome
