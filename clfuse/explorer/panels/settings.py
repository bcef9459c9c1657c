"""The controls for a chain's root and sizes, and for the options of `cf.fuse`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from clfuse.core.layout import MAX_RANK
from clfuse.core.options import GEMM_FORMS, LONG_STEPS, MISTAKES, MMA_FORMS
from clfuse.core.tiling import MAX_TILE, STRATEGIES, strategy_pair
from clfuse.explorer.panels import parts
from clfuse.explorer.panels.parts import Widget, control, show_if
from clfuse.explorer.state.model import Model
from clfuse.explorer.state.recipe import DTYPES, ROOTS, SIZES
from clfuse.lowering.launch import Launch, Role
from clfuse.lowering.roots import root_of
from clfuse.runtime import devices

_ONLY_FOR_GENERATED = ("mistake", "k0", "fusion")


class RootView:
    """Shown only for a chain that is composed on screen."""

    def __init__(self, model: Model) -> None:
        self._model = model
        roots = [(root.title, name) for name, root in ROOTS.items()]
        self._root = control(model, "Dropdown", "root", self._set_root, options=roots)
        self._root.description = "root"
        self._sizes = {
            name: control(
                model,
                "BoundedIntText",
                f"number size-{name}" + " wide" * (size.high > 9999),
                partial(self._set_size, name),
                size.meaning,
                description=name,
                min=size.low,
                max=size.high,
            )
            for name, size in SIZES.items()
        }
        self._dtype = control(
            model, "Dropdown", "dtype", lambda dtype: self._change(dtype=dtype), options=DTYPES
        )
        self.widget = parts.box("group", self._root, *self._sizes.values(), self._dtype)

    def show(self) -> None:
        recipe = self._model.state.recipe
        show_if(self.widget, recipe)
        if recipe:
            self._root.value, self._dtype.value = recipe.root, recipe.dtype
            for name, size in self._sizes.items():
                size.value = recipe.size(name)
                show_if(size, name in ROOTS[recipe.root].sizes)

    def _change(self, **changes: Any) -> None:
        recipe = self._model.state.recipe
        assert recipe
        self._model.want(subject=replace(recipe, **changes))

    def _set_size(self, name: str, value: int) -> None:
        recipe = self._model.state.recipe
        assert recipe
        self._change(sizes={**recipe.sizes, name: value})

    def _set_root(self, root: str) -> None:
        state, recipe = self._model.state, self._model.state.recipe
        assert recipe
        # An image's pixels are then the rows of one picture, and not a batch for each line.
        state = state.with_options({"collapse": 2 if ROOTS[root].is_image else 1})
        self._model.want(
            subject=replace(recipe, root=root),
            options=state.options,
            kernel_options=state.kernel_options,
        )


class OptionsView:
    """`form` and `common` are always on screen, and `rare` is folded away.

    Each label is the option's keyword, since messages give their advice in keywords.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._devices = devices.devices()
        # Each control, with how to read its value from the options.
        self._controls: dict[str, tuple[Widget, Callable[[dict[str, Any]], Any]]] = {}
        self._scope = control(
            model,
            "Dropdown",
            "scope",
            lambda _: None,
            "Which kernels the controls after this one change",
            description="set for",
            options=[("all kernels", False), ("the shown kernel", True)],
        )
        product = self._product()
        self.form = parts.box("group", self._scope, product)
        self.common = parts.box(
            "group",
            self._half("tile", 0, "IntSlider", "tile rows", MAX_TILE[0]),
            self._half("tile", 1, "IntSlider", "columns", MAX_TILE[1]),
            self._edges(),
            self._choice(
                "mistake", "mistake", [("none", ""), *zip(MISTAKES, MISTAKES, strict=True)]
            ),
        )
        self.rare = parts.box(
            "group rare",
            self._half("work_group", 0, "BoundedIntText", "work_group rows", 8192),
            self._half("work_group", 1, "BoundedIntText", "columns", 8192),
            self._column_edges(),
            self._number("k0", max(LONG_STEPS), "Step of the reduction loop"),
            self._number("v0", 64, "Interleave factor of A"),
            self._number("h0", 64, "Transpose factor of B"),
            self._number("collapse", MAX_RANK, "How many axes before the last merge into rows"),
            self._choice("accumulate", "accumulate", ("float32", "float16"), "For half products"),
            self._fusion(),
            self._device(),
        )

    def _served(self) -> Launch:
        """The shown kernel, or if that packs operands, the kernel that it serves."""
        scene = self._model.scene
        return next(k for k in scene.plan.kernels[scene.kernel :] if k.role is not Role.PREPARE)

    @property
    def _has_several(self) -> bool:
        return sum(k.role is Role.COMPUTE for k in self._model.scene.plan.kernels) > 1

    def _values(self) -> dict[str, Any]:
        """The options that were set, and for the rest what the shown kernel uses."""
        scene, state = self._model.scene, self._model.state
        schedule, program = scene.launch.schedule, scene.program.options
        used = {"tile": schedule.tiling.tile, "work_group": schedule.work_group}
        chosen = {name: v for name, v in state.options.items() if v is not None}
        # Where kernels were given values of their own, only the shown kernel's is true.
        served = self._served()
        shown = dict(scene.plan.options_of(served))
        if served.group and not self._model.is_valid:  # A refused value stays as it was set.
            wanted = state.kernel_options.get(served.group.key, {})
            shown |= {name: value for name, value in wanted.items() if value is not None}
        own = {name: shown[name] for each in state.kernel_options.values() for name in each}
        return {**program, **used, **chosen, **own, "device": program.device}

    def show(self) -> None:
        values, plan = self._values(), self._model.scene.plan
        for widget, read in self._controls.values():
            widget.value = read(values)
        is_generated = plan.is_generated
        has_product = any("gemm" in root_of(k.group.root).choices for k in plan.kernels if k.group)
        shown = dict.fromkeys(_ONLY_FOR_GENERATED, is_generated) | {"gemm": has_product}
        shown |= dict.fromkeys(("v0", "h0"), has_product and values["gemm"] == "reshaped")
        shown["accumulate"] = is_generated and any(
            spec.dtype.name == "float16" for spec in plan.tensors.values()
        )
        if plan.is_launched:
            shown = {name: name == "device" for name in self._controls}
        show_if(self._scope, self._has_several)
        show_if(self.common, not plan.is_launched)
        show_if(self.form, self._has_several or has_product)
        for name, is_shown in shown.items():
            show_if(self._controls[name][0], is_shown)

    def _add(
        self,
        name: str,
        kind: str,
        read: Callable[[dict[str, Any]], Any],
        write: Callable[[Any], dict[str, Any]],
        tip: str = "",
        **traits: Any,
    ) -> Widget:
        def action(value: Any) -> None:
            model, group = self._model, self._served().group
            only = group.key if group and self._scope.value and self._has_several else None
            model.want_options(only, **write(value))

        style = name + " number" * kind.endswith("Text")
        widget = control(self._model, kind, style, action, tip, **traits)
        self._controls[name] = (widget, read)
        return widget

    def _half(self, option: str, axis: int, kind: str, label: str, high: int) -> Widget:
        """A control for the rows or the columns of a pair."""

        def write(value: int) -> dict[str, Any]:
            pair = list(self._values()[option])
            pair[axis] = value
            return {option: tuple(pair)}

        name = f"{option}-{('rows', 'columns')[axis]}"
        return self._add(
            name,
            kind,
            lambda values: values[option][axis],
            write,
            description=label,
            min=1,
            max=high,
        )

    def _number(self, option: str, high: int, tip: str) -> Widget:
        read, write = (lambda values: values[option]), (lambda value: {option: value})
        return self._add(
            option, "BoundedIntText", read, write, tip, description=option, min=1, max=high
        )

    def _choice(self, option: str, label: str, choices: Any, tip: str = "") -> Widget:
        read, write = (lambda values: values[option] or ""), (lambda value: {option: value or None})
        return self._add(option, "Dropdown", read, write, tip, description=label, options=choices)

    def _product(self) -> Widget:
        """Matrix units take float16 and whole warps, which other forms' settings seldom give."""

        def write(form: str) -> dict[str, Any]:
            model = self._model
            if form not in MMA_FORMS or self._served().schedule.gemm in MMA_FORMS:
                return {"gemm": form}
            if recipe := model.state.recipe:
                model.state = replace(model.state, subject=replace(recipe, dtype="float16"))
            return {"gemm": form, **dict.fromkeys(("tile", "work_group", "k0", "accumulate"))}

        read, tip = (lambda values: values["gemm"]), "How the product is computed"
        return self._add(
            "gemm", "Dropdown", read, write, tip, description="gemm", options=GEMM_FORMS
        )

    def _edges(self) -> Widget:
        """One switch for both axes, unless the columns were given a strategy of their own."""

        def write(value: str) -> dict[str, Any]:
            rows, columns = strategy_pair(self._values()["boundary"])
            return {"boundary": (value, value if rows == columns else columns)}

        return self._add(
            "boundary",
            "Dropdown",
            lambda values: strategy_pair(values["boundary"])[0],
            write,
            "The boundary strategy: what happens where tiles do not divide the tensor",
            description="boundary",
            options=STRATEGIES,
        )

    def _column_edges(self) -> Widget:
        def read(values: dict[str, Any]) -> str:
            rows, columns = strategy_pair(values["boundary"])
            return "" if rows == columns else columns

        def write(value: str) -> dict[str, Any]:
            rows, _ = strategy_pair(self._values()["boundary"])
            return {"boundary": (rows, value or rows)}

        choices = [("as the rows", ""), *zip(STRATEGIES, STRATEGIES, strict=True)]
        return self._add(
            "boundary-columns",
            "Dropdown",
            read,
            write,
            description="boundary of columns",
            options=choices,
        )

    def _fusion(self) -> Widget:
        read, write = (lambda values: values["fusion"]), (lambda value: {"fusion": value})
        return self._add("fusion", "Checkbox", read, write, description="fusion", indent=False)

    def _device(self) -> Widget:
        own = self._model.scene.program.options.device
        if own is not None and own not in self._devices:
            self._devices.append(own)  # A sub-device is not listed.
        choices = [(devices.describe(device), n) for n, device in enumerate(self._devices)]

        def read(values: dict[str, Any]) -> int:
            return self._devices.index(values["device"]) if values["device"] else -1

        return self._add(
            "device",
            "Dropdown",
            read,
            lambda place: {"device": self._devices[place] if place >= 0 else None},
            description="device",
            options=choices + [("no working OpenCL driver", -1)] * (own is None),
        )
