"""What can be set for a kernel from `cf.opencl`: its sizes, its defines and its scalars."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from clfuse.core.errors import OptionError, one_of
from clfuse.lowering.launched import held_arguments
from clfuse.lowering.plan import Launched, Plan
from clfuse.lowering.replan import replan
from clfuse.text import checked_defines

LAUNCH_NAMES = ("global_size", "local_size", "defines", "scalars")


@dataclass(frozen=True, eq=False)
class LaunchChoices:
    global_size: Any
    local_size: Any  # None is the default for the global size
    defines: Mapping[str, Any]
    scalars: Mapping[str, Any]

    def updated(self, changes: Mapping[str, Any]) -> LaunchChoices:
        """Scalars that are not named keep their values."""
        scalars = changes.get("scalars", {})
        if not isinstance(scalars, Mapping):
            raise OptionError(f'scalars is {scalars!r}, but must be a dict, as in {{"n": 16}}.')
        for name in scalars:
            one_of("In scalars, a name", name, self.scalars)
        return replace(self, **{**changes, "scalars": {**self.scalars, **scalars}})


def origin_of(plan: Plan) -> Launched:
    origin = plan.unedited.origin
    assert isinstance(origin, Launched)
    return origin


def launch_of(plan: Plan) -> LaunchChoices | None:
    if not plan.is_launched:
        return None
    origin, held = origin_of(plan), held_arguments(plan)
    return LaunchChoices(
        plan.main.global_size,
        None if origin.local_size is None else plan.main.local_size,
        dict(origin.text.defines),
        {name: held[name] for name in plan.scalars},
    )


def relaunched(plan: Plan, choices: LaunchChoices) -> Plan:
    fields = {
        "text": replace(origin_of(plan).text, defines=checked_defines(choices.defines)),
        "arguments": tuple({**held_arguments(plan), **choices.scalars}.values()),
        "global_size": choices.global_size,
        "local_size": choices.local_size,
    }
    return replan(plan, launch=fields)
