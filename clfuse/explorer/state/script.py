"""The Python that rebuilds a scene."""

from typing import Any

from clfuse.core.layout import Spec
from clfuse.explorer.state.scene import Scene
from clfuse.graph.capture import function_name
from clfuse.lowering.plan import HandWritten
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


def script(scene: Scene, edit: str | None = None) -> str:
    """With `edit` in place of the shown kernel's source, if it is given."""
    state, plan = scene.state, scene.plan
    name, head = ("chain", [state.recipe.code]) if state.recipe else _name(plan.fn, "fn")
    arguments = [f"{_spelt(given)},  # {label}" for label, given in plan.parameters.items()]
    options = [f"{k}={_spelt(value)}," for k, value in plan.options.items() if value is not None]
    call = "cf.fuse"
    if isinstance(plan.origin, HandWritten):
        options.insert(0, f"reference={name},")
        call, (name, more) = "cf.kernel", _name(plan.origin.build, "build")
        head += more
    lines = ["import numpy as np", "import clfuse as cf", "", *head, f"prog = {call}("]
    lines += [*(f"    {line}" for line in (f"{name},", *arguments, *options)), ")"]
    if edit is not None:
        text = edit.replace("\\", "\\\\").replace("'", "\\'").replace("\r", "\\r")
        lines.append(f"prog = prog.with_source('''{text}''', kernel={scene.kernel})")
    selection = [f"view={state.view!r}", f"work_item={state.work_item}"]
    selection += [f"kernel={scene.kernel}"] * (len(plan.kernels) > 1)
    selection += [f"batch={state.batch}"] * bool(state.batch)
    return "\n".join([*lines, f"cf.explore(prog, {', '.join(selection)})", ""])
