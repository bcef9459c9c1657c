"""The Python that rebuilds a scene."""

import math
from collections import Counter
from dataclasses import replace
from typing import Any

from clfuse.analysis.trace.items import extents
from clfuse.explorer.state.choices import edits_of, kernel_options_of
from clfuse.explorer.state.scene import Scene
from clfuse.explorer.state.spelling import PythonSpeller, text_literal
from clfuse.graph.fusion import GroupKey
from clfuse.jitting.program import JitProgram, own_call
from clfuse.lowering.launch import Role
from clfuse.lowering.launched import held_arguments
from clfuse.lowering.plan import Generated, HandWritten, Launched, Plan
from clfuse.lowering.replan import replan
from clfuse.program import arguments_for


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


def _call(maker: str, arguments: list[str]) -> list[str]:
    return [f"prog = cf.{maker}(", *(f"    {argument}" for argument in arguments), ")"]


def _keywords(speller: PythonSpeller, given: dict[str, Any]) -> list[str]:
    return [f"{k}={speller.spell(value, k)}," for k, value in given.items() if value is not None]


def _launched(plan: Plan, origin: Launched, speller: PythonSpeller) -> list[str]:
    text, held = origin.text, held_arguments(plan)
    given = {
        "global_size": plan.main.global_size,
        "local_size": plan.main.local_size,
        "name": origin.name,
        "defines": dict(text.defines) or None,
        "include": list(text.include) or None,
        "reference": origin.reference,
        "time_limit": text.time_limit,
        "device": plan.options.device,
    }
    arguments = [f"{speller.spell(value, name)},  # {name}" for name, value in held.items()]
    call = _call("opencl", ["SOURCE,", *arguments, *_keywords(speller, given)])
    return [f"SOURCE = {text_literal(text.source)}", *call]


def _jitted(program: JitProgram, options: dict[str, Any], speller: PythonSpeller) -> list[str]:
    fn, args, named = own_call(program)
    arguments = [f"{speller.spell(x, f'argument{place}')}," for place, x in enumerate(args)]
    arguments += [f"{name}={speller.spell(x, name)}," for name, x in named.items()]
    jit = " ".join([f"{speller.spell(fn, 'fn')},", *_keywords(speller, options)]).rstrip(",")
    return _call(f"jit({jit}).program", arguments)


def _fused(scene: Scene, speller: PythonSpeller) -> list[str]:
    plan, recipe = scene.plan.unedited, scene.state.recipe
    origin, (options, later) = plan.origin, _calls(plan)
    maker, function = "fuse", plan.fn
    if isinstance(origin, HandWritten):
        batches, *grid = extents(plan.main.grid)
        own = (*[batches] * (batches > 1), *grid) if origin.grid else None
        options = {"reference": plan.fn, "grid": own, "start": origin.start, **options}
        maker, function = "kernel", origin.build
    if isinstance(scene.program, JitProgram):
        lines = _jitted(scene.program, options, speller)
    else:
        first = "chain" if recipe else speller.spell(function, "fn")
        arguments = [f"{speller.spell(x)},  # {name}" for name, x in plan.parameters.items()]
        lines = [recipe.code] if recipe else []
        lines += _call(maker, [f"{first},", *arguments, *_keywords(speller, options)])
    for changes in later:
        keywords = ", ".join(f"{k}={speller.spell(value)}" for k, value in changes.items())
        lines.append(f"prog = prog.replace({keywords})")
    return lines


def _edits(plan: Plan) -> list[str]:
    """A text replaces each kernel that it names, so those that name the most come first."""
    edits = edits_of(plan)
    uses = Counter((plan.kernels[place].name, text) for place, text in edits.items())
    places = {
        text.source: (-1 if uses[plan.kernels[place].name, text] > 1 else place, text)
        for place, text in edits.items()
    }
    ordered = sorted(places, key=lambda text: -sum(k.name in text for k in plan.kernels))
    return [
        f"prog = prog.with_source({text_literal(text.source)}, kernel={place}, "
        f"time_limit={text.time_limit:g})"
        for place, text in map(places.__getitem__, ordered)
    ]


def script(scene: Scene, edit: str | None = None, most_bytes: float = math.inf) -> str:
    """With `edit` in place of the shown kernel's source, if it is given.

    It needs nothing from the notebook, unless its arrays have more than `most_bytes`.
    """
    state, plan, speller = scene.state, scene.plan, PythonSpeller()
    if isinstance(origin := plan.unedited.origin, Launched):
        lines = _launched(plan.unedited, origin, speller)
    else:
        lines = _fused(scene, speller)
    lines += _edits(plan if edit is None else scene.edited(edit))
    values = arguments_for(scene.program, state.args).values() if state.args else ()
    given = ["prog", *map(speller.spell, values)]
    given += [f"view={state.view!r}", f"work_item={state.work_item}"]
    given += [f"kernel={scene.kernel}"] * (len(plan.kernels) > 1)
    given += [f"batch={state.batch}"] * bool(state.batch)
    return "\n".join([*speller.head(most_bytes), *lines, f"cf.explore({', '.join(given)})", ""])
