"""From the arguments of a call, or of a program's methods, to a plan and its inputs by name."""

from collections.abc import Mapping, Sequence
from typing import Any

from clfuse.graph.evaluate import judge_all
from clfuse.graph.meaning import check_meaning
from clfuse.graph.nodes import Input, ancestry
from clfuse.graph.samples import sample_arguments
from clfuse.lowering.launched import given_cells, with_arguments
from clfuse.lowering.plan import Plan
from clfuse.lowering.replan import replan
from clfuse.runtime import arguments as held


def check_types(plan: Plan, given: Mapping[str, Any], captured_too: bool = False) -> None:
    if plan.graph and plan.fn is not None and not held.device_arrays(given):
        check_meaning(plan.fn, plan.graph, given, captured_too)


def checked(plan: Plan, args: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
    """For a plan of fixed shapes. Arrays on the device stay there."""
    given = held.by_name(plan.parameters, args, named)
    arguments = held.bind(plan.parameters, given)
    check_types(plan, given)
    return arguments


def judged(plan: Plan, arguments: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, Any]:
    """The results among what a run `stored`, unless NumPy would have raised on the way to them."""
    if there := held.device_arrays(arguments):
        given = ancestry(check.node for check in plan.checks if not check.tensor)
        names = {node.name for node in given if isinstance(node, Input)} & there.keys()
        arguments = {**arguments, **held.on_host({name: there[name] for name in names})}
    checked = {name: value for name, value in stored.items() if name not in plan.results}
    judge_all(plan.checks, arguments, held.on_host(checked))
    return {name: stored[name] for name in plan.results}


def bound(
    plan: Plan, args: Sequence[Any], named: Mapping[str, Any] = {}
) -> tuple[Plan, dict[str, Any]]:
    """The arguments on the host. A launched plan is made anew: its reference uses the numbers."""
    if not plan.is_launched:
        arguments = held.on_host(checked(plan, args, named))
        judge_all(plan.checks, arguments)
        return plan, arguments
    if args or named:
        given = with_arguments(plan, [held.fetched(x) for x in args], held.on_host(named))
        plan = replan(plan, launch={"arguments": given})
    known = given_cells(plan)
    drawn = sample_arguments({n: p for n, p in plan.parameters.items() if n not in known})
    return plan, {name: (known | drawn)[name] for name in plan.parameters}


def subject(plan: Plan, args: Sequence[Any]) -> tuple[Plan, dict[str, Any] | None]:
    """What a method works on. With no values from the user, now or before, it draws its own."""
    inputs = plan.parameters.keys() & plan.tensors.keys()
    has_values = plan.is_launched and (not inputs or inputs & given_cells(plan).keys())
    return bound(plan, args) if args or has_values else (plan, None)
