"""On the device: calls, `.program` and the explorer."""

import collections
import types

import numpy as np
import pytest
from like_numpy import assert_same, like_numpy, numbers

import clfuse as cf
from clfuse.analysis.check.run import check
from clfuse.analysis.sweep.dimensions import at_shape, dimensions_of
from clfuse.core.errors import ShapeError
from clfuse.explorer.state.script import script
from clfuse.jitting import outcome
from clfuse.program import harness_for, plan_of

U = numbers(5, 9)
WEIGHTS = numbers(9, seed=1)


@cf.jit(tile=(2, 4))
def relax(steps, u, *, params):
    for _ in range(steps):
        u[1:-1] = params["k"] * (u[:-2] + u[2:]) + np.ones(9, u.dtype) * WEIGHTS


@cf.jit
def mark(u, t):
    u[2] += t
    spare = np.empty((2, 9), np.float32)
    spare[0] = u[2]
    return {"spare": spare, "u": u}


ARGS = {"params": {"k": 0.5}}


def after(u, k=0.5):
    u = u.copy()
    relax.__wrapped__(1, u, params={"k": k})
    return u


@pytest.mark.parametrize(
    "hold",
    [
        np.copy,
        np.asfortranarray,
        lambda u: u.astype(">f4"),
        lambda u: np.repeat(u[::-1], 2, axis=1)[::-1, ::2],
    ],
)
def test_a_change_is_written_back_however_the_array_lies(hold):
    u = hold(U)
    relax(1, u, **ARGS)
    assert_same(u.astype(np.float32), after(U))


def test_the_program_is_pure_and_takes_the_functions_arguments():
    u = U.copy()
    program = relax.program(1, u, **ARGS)
    assert isinstance(program, cf.Program) and program.options.tile == (2, 4)
    assert all(name in program.source for name in ("params_k", "WEIGHTS"))
    u += 1
    assert_same(program(), after(U))
    assert_same(program(1, u=u, params={"k": 2.0}), after(u, 2.0))
    assert_same(program(u, 2.0, WEIGHTS), after(u, 2.0))
    assert program.check().ok and program.check(1, u, **ARGS).ok
    assert_same(u, U + 1)
    with pytest.raises(cf.ClfuseError, match=r"Call \.program again"):
        program(2, u, **ARGS)


def test_its_other_methods(tmp_path):
    program = relax.program(1, U.copy(), **ARGS).replace(tile=(1, 4))
    assert_same(program(), after(U))
    assert not program.trace(1, U.copy(), kernel=0, **ARGS).violations
    assert program.time(repeats=1) and "relax" in str(program.explain())
    assert (program.export(tmp_path / "out") / "manifest.json").exists()


def test_a_sweep_makes_the_functions_own_arrays_at_each_size():
    def ramp(x):
        assert len(x) > 1
        return x + np.arange(x.shape[1], dtype=x.dtype)

    program = cf.jit(ramp, tile=(2, 2)).program(U)
    plan = plan_of(program)
    smaller = at_shape(plan, dimensions_of(plan), (3, 4, 1))
    with harness_for(program) as harness:
        assert check(harness, smaller, None).outcome == "right"
    with pytest.raises(ShapeError, match="does not take these sizes"):
        at_shape(plan, dimensions_of(plan), (1, 4, 1))


def test_a_small_change_goes_back_by_itself_and_is_checked():
    program = mark.program(U.copy(), 1.0)
    assert [x.shape for x in program()] == [(2, 9), (1, 9)] and program.check().ok


def test_check_notices_a_change_that_the_kernels_leave_out(monkeypatch):
    def bump(u):
        u[0] += 1
        u[3] += 2

    changes = outcome.changes
    monkeypatch.setattr(outcome, "changes", lambda *nodes: changes(*nodes)[:1])
    report = cf.jit(bump).program(U.copy()).check()
    assert not report.ok and "changes cells of u that no kernel does" in str(report)


def test_a_failed_run_changes_nothing():
    def look_up(table, ids, log):
        table += 1
        log.append(1)
        return table[ids]

    table, log = U.copy(), []
    jitted = like_numpy(look_up, U, np.array([0, 4]), [], calls=1)
    with pytest.raises(IndexError):
        jitted(table, np.array([0, 5]), log)
    assert_same([table, log], [U, []])


def test_large_changes_go_back_through_memory_that_no_result_shares():
    def bump(u):
        u[1:] += 1
        return u[1:] * 1

    jitted, u = cf.jit(bump), np.zeros((1030, 1025), np.float32, order="F")
    first, second = jitted(u), jitted(u)
    assert (first == 1).all() and (second == 2).all() and (u[1:] == 2).all() and not u[0].any()


def test_a_function_that_computes_nothing_has_no_program():
    with pytest.raises(cf.ClfuseError, match="computes no array"):
        cf.jit(lambda x: x.T).program(U)


def test_the_explorers_python_has_helpers_and_nested_arguments():
    def outer(pair, settings):
        return mark(pair.u, settings.t)["spare"] * WEIGHTS

    pair = collections.namedtuple("Pair", "u v")(U, None)
    explorer, scope = cf.explore(cf.jit(outer), pair, types.SimpleNamespace(t=2.0)), {}
    exec(script(explorer._model.scene).replace("cf.explore(", "dict(program="), scope)
    assert scope["prog"].source == explorer.program.source
    explorer.close()


def test_the_explorer_takes_it_and_its_python_rebuilds_it():
    u = U.copy()
    explorer = cf.explore(mark, u, 1.5, tile=(1, 2))
    assert explorer.tile == (1, 2)
    text, scope = script(explorer._model.scene), {}
    exec(text.replace("cf.explore(", "dict(program="), scope)
    assert scope["prog"].source == explorer.program.source
    assert_same(scope["prog"]()[1], U[2:3] + 1.5)
    assert_same(u, U)
    explorer.close()


def test_a_negative_integer_exponent_raises_as_in_numpy():
    @cf.jit
    def raised(x, n):
        x **= n - 1

    x = np.array([2, 3, 4])
    with pytest.raises(ValueError, match=r"(?s)no negative powers.*x \*\*= n - 1"):
        raised(x, np.array([1, 0, 3]))
    assert x.tolist() == [2, 3, 4]
    raised(x, np.array([1, 2, 3]))
    assert x.tolist() == [1, 3, 16]
