"""The Python that rebuilds a scene."""

from dataclasses import replace
from typing import Any

from clfuse.core.layout import Spec
from clfuse.explorer.state.choices import kernel_options_of
from clfuse.explorer.state.scene import Scene
from clfuse.graph.capture import function_name
from clfuse.graph.fusion import GroupKey
from clfuse.lowering.launch import Role
from clfuse.lowering.plan import Generated, HandWritten, Plan
from clfuse.lowering.replan import replan
from clfuse.runtime import devices


def _spelt(value: Any) -> str:
    if isinstance(value, Spec):
        dense = Spec(value.shape, value.dtype)
        strides = f", strides={value.strides}" * (value.strides != dense.strides)
        offset = f", offset={value.offset}" * bool(value.offset)
        return f"cf.Spec({value.shape}, {value.dtype.name!r}{strides}{offset})"
    if isinstance(value, tuple):
        return f"({', '.join(map(_spelt, value))}{',' * (len(value) == 1)})"
    if isinstance(value, devices.Device):
        return repr(devices.describe(value))
    if isinstance(value, float) and value - value != 0:  # Infinities and NaN have no literal.
        return f"float('{value}')"
    return repr(value)


def _name(function: Any, stand_in: str) -> tuple[str, list[str]]:
    """What to call the user's function, and a comment that says so."""
    name = function_name(function)
    if name.isidentifier() and name != "function":
        return name, [f"# {name} is your own function."]
    return stand_in, [f"# {stand_in} stands for your own function, which has no name."]


def _computing(plan: Plan) -> dict[GroupKey, int]:
    """The number of each kernel that can have options of its own."""
    return {
        k.group.key: n for n, k in enumerate(plan.kernels) if k.group and k.role is Role.COMPUTE
    }


def _calls(plan: Plan) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The options to make the program with, and those of each `replace` that follows."""
    found = kernel_options_of(plan)
    own = {key: found[key] for key in _computing(plan) if key in found}
    if not own or not isinstance(plan.origin, Generated):
        return dict(plan.options), []
    # Mistakes come last, since one is refused under a schedule that would hide it.
    steps: list[tuple[GroupKey | None, dict[str, Any]]] = [
        (key, {n: v for n, v in each.items() if n != "mistake"}) for key, each in own.items()
    ]
    steps += [(None, {"mistake": plan.options.mistake})] * bool(plan.options.mistake)
    steps += [(key, {"mistake": each["mistake"]}) for key, each in own.items() if "mistake" in each]
    plan = replan(replace(plan, origin=Generated(plan.origin.graph)), {"mistake": None})
    first, calls = dict(plan.options), []
    for key, changes in steps:
        if changes:
            # Each step is taken here too, as one that adds packing kernels renumbers the others.
            number = None if key is None else _computing(plan)[key]
            plan = replan(plan, changes, kernel=number)
            calls.append(changes if number is None else {"kernel": number, **changes})
    return first, calls


def script(scene: Scene, edit: str | None = None) -> str:
    """With `edit` in place of the shown kernel's source, if it is given."""
    state, plan = scene.state, scene.plan.unedited
    edit = scene.launch.source if edit is None and scene.is_edited else edit
    name, head = ("chain", [state.recipe.code]) if state.recipe else _name(plan.fn, "fn")
    arguments = [f"{_spelt(given)},  # {label}" for label, given in plan.parameters.items()]
    first, later = _calls(plan)
    options = [f"{k}={_spelt(value)}," for k, value in first.items() if value is not None]
    call = "cf.fuse"
    if isinstance(plan.origin, HandWritten):
        options.insert(0, f"reference={name},")
        call, (name, more) = "cf.kernel", _name(plan.origin.build, "build")
        head += more
    lines = ["import numpy as np", "import clfuse as cf", "", *head, f"prog = {call}("]
    lines += [*(f"    {line}" for line in (f"{name},", *arguments, *options)), ")"]
    for changes in later:
        keywords = ", ".join(f"{k}={_spelt(value)}" for k, value in changes.items())
        lines.append(f"prog = prog.replace({keywords})")
    if edit is not None:
        text = edit.replace("\\", "\\\\").replace("'", "\\'").replace("\r", "\\r")
        lines.append(f"prog = prog.with_source('''{text}''', kernel={scene.kernel})")
    selection = [f"view={state.view!r}", f"work_item={state.work_item}"]
    selection += [f"kernel={scene.kernel}"] * (len(plan.kernels) > 1)
    selection += [f"batch={state.batch}"] * bool(state.batch)
    return "\n".join([*lines, f"cf.explore(prog, {', '.join(selection)})", ""])
