import numpy as np
import pytest

from clfuse.graph.evaluate import evaluate, judge_all
from clfuse.jitting import function
from clfuse.program import Program, plan_of


@pytest.fixture
def no_device(monkeypatch):
    """Programs are planned, but NumPy walks their graphs: these tests are about meaning."""

    def call(program, *args):
        plan = plan_of(program)
        given = dict(zip(plan.parameters, args, strict=True))
        judge_all(plan.checks, given)
        results = [np.array(x) for x in evaluate(plan.graph.outputs, given).values()]
        return tuple(results) if plan.returns_tuple else results[0]

    monkeypatch.setattr(Program, "__call__", call)


@pytest.fixture
def made(monkeypatch):
    """The programs that jitted functions make during the test."""
    found, compile_call = [], function.compile_call

    def noting(*args):
        found.append(compile_call(*args))
        return found[-1]

    monkeypatch.setattr(function, "compile_call", noting)
    return found
