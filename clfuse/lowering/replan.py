"""Make a plan again: with other options, at other sizes, for another device, or with edits."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from clfuse.core.errors import OptionError, ShapeError, UnsupportedError
from clfuse.core.layout import Spec
from clfuse.core.options import PROGRAM_WIDE, Options
from clfuse.core.target import Target
from clfuse.graph.capture import capture
from clfuse.lowering.generated import plan_generated
from clfuse.lowering.handwritten import plan_by_hand
from clfuse.lowering.launch import Launch, Role, Text
from clfuse.lowering.launched import plan_launched
from clfuse.lowering.plan import Edited, Generated, Launched, Plan

Changes = Mapping[str, Any]


def edit(plan: Plan, texts: Mapping[int, Text]) -> Plan:
    """The plan with these texts in place of the kernels at these places."""
    original = plan.unedited
    texts = {**(plan.origin.texts if isinstance(plan.origin, Edited) else {}), **texts}
    own = {id(original.kernels[place]): text for place, text in texts.items()}
    launches = (replace(each, code=own.get(id(each), each.code)) for each in original.launches)
    return replace(original, origin=Edited(original, texts), launches=tuple(launches))


def pinned(plan: Plan) -> Plan:
    """The same plan, in which each kernel will keep its schedule when it is made again."""
    if isinstance(plan.origin, Edited):
        return edit(pinned(plan.unedited), plan.origin.texts)
    if not isinstance(plan.origin, Generated):
        return plan
    own = {
        launch.group.key: {
            n: v for n, v in plan.options_of(launch).items() if n not in PROGRAM_WIDE
        }
        for launch in plan.kernels
        if launch.group
    }
    return replace(plan, origin=replace(plan.origin, kernel_options=own))


def _for_all(plan: Plan, changes: Changes) -> Plan:
    origin = plan.origin
    if isinstance(origin, Generated):
        kept = {
            key: {name: value for name, value in own.items() if name not in changes}
            for key, own in origin.kernel_options.items()
        }
        origin = replace(origin, kernel_options=kept)
    return replace(plan, origin=origin, options=plan.options.updated(changes))


def _for_one(plan: Plan, launch: Launch, changes: Changes, with_sharers: bool) -> Plan:
    checked, now = Options().updated(changes), plan.options_of(launch)
    differing = {name: checked[name] for name in changes if checked[name] != now[name]}
    if wide := [name for name in PROGRAM_WIDE if name in differing]:
        raise OptionError(f"{wide[0]} holds for a whole program, so set it without kernel=.")
    if launch.role is Role.PREPARE and differing:
        number = plan.number_of(launch)
        served = next(k for k in plan.kernels[number:] if k.role is Role.COMPUTE)
        raise OptionError(
            f"Kernel {number}, {launch.name}, prepares the operands of {served.name} and takes its "
            f"schedule from that one. Use kernel={plan.number_of(served)}."
        )
    if not isinstance(plan.origin, Generated) or launch.group is None:
        return _for_all(plan, differing)
    known = plan.origin.kernel_options
    launches = plan.distinct[launch.name] if with_sharers else [launch]
    keys = (each.group.key for each in launches if each.group)
    own = {name: checked[name] for name in changes if name not in PROGRAM_WIDE}
    changed = {key: {**known.get(key, {}), **own} for key in keys}
    origin = replace(plan.origin, kernel_options={**known, **changed})
    return replace(plan, origin=origin)


def offered_sizes(launch: Launch) -> dict[str, int]:
    """The sizes that -D may change in a generated kernel, each with the step that it moves by."""
    return {d.name: int(d.step) for d in launch.function.defines if d.step is not None}


def _with_sizes(text: Text, sizes: Mapping[str, int]) -> Text:
    return replace(text, defines=tuple((name, str(size)) for name, size in sizes.items()))


def _edited_again(old: Edited, new: Plan) -> Plan:
    """The same texts at the new plan's sizes, which they are given by -D."""
    if len(new.kernels) != len(old.original.kernels):
        raise ShapeError("At this size the function fuses into other kernels.")
    texts, launches = {}, {id(launch): launch for launch in new.launches}
    for place, text in old.texts.items():
        launch, first = new.kernels[place], old.original.kernels[place]
        names = {"M", "N", "K", *offered_sizes(first)}
        sizes = {d.name: d.value for d in launch.function.defines if d.name in names}
        texts[place] = _with_sizes(text, sizes)
        # At a size of 1 the generator may name or order things otherwise, but the text cannot.
        launches[id(launch)] = replace(launch, name=first.name, arguments=first.arguments)
    return edit(replace(new, launches=tuple(launches.values())), texts)


def replan(
    plan: Plan,
    changes: Mapping[str, Any] = {},
    *,
    kernel: int | None = None,
    with_sharers: bool = False,
    target: Target | None = None,
    specs: Mapping[str, Spec] = {},
    launch: Mapping[str, Any] = {},
) -> Plan:
    """`changes` are options, for all kernels, or for one `kernel` and perhaps its other launches.

    `specs` take the place of the tensors with those names.
    `launch` has new fields for a `Launched` origin.
    """
    target = target or plan.target
    if isinstance(plan.origin, Edited):
        if launch:
            return edit(replan(plan.unedited, launch=launch), plan.origin.texts)
        if specs:
            new = replan(plan.unedited, changes, kernel=kernel, target=target, specs=specs)
            return _edited_again(plan.origin, new)
        if changes.keys() - {"device"}:
            raise UnsupportedError(
                "Edited source is only text, and a new schedule needs the generator's IR. Use "
                "check() on this program, or go back to the one that with_source was called on."
            )
        moved = replace(plan.unedited, options=plan.options.updated(changes), target=target)
        return edit(moved, plan.origin.texts)

    if isinstance(plan.origin, Launched):
        if others := [name for name in changes if name != "device"]:
            raise UnsupportedError(
                f"This kernel is text with a launch of its own, so it has no {others[0]} to "
                "replace. Call cf.opencl again; only device can be replaced."
            )
        return plan_launched(replace(plan.origin, **launch), plan.options.updated(changes), target)

    fn = plan.fn
    assert fn
    plan = (
        _for_all(plan, changes)
        if kernel is None
        else _for_one(plan, plan.kernels[kernel], changes, with_sharers)
    )
    origin, options = plan.origin, plan.options
    parameters = {name: specs.get(name, given) for name, given in plan.parameters.items()}
    if options.out is not None and specs:
        options = replace(options, out=tuple(specs[name] for name in plan.results))
    if isinstance(origin, Generated):
        if specs:
            captured = origin.graph.captured
            stand_ins = [
                np.resize(copy, specs.get(n.name, n.spec).shape) for n, copy, _ in captured
            ]
            origin = replace(origin, graph=capture(fn, parameters, stand_ins))
        return plan_generated(origin, fn, options, target, must_show=not specs)
    assert not isinstance(origin, Edited | Launched)
    return plan_by_hand(origin, fn, parameters, options, target)
