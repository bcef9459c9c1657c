"""Small ipywidgets parts, wired to a model. They use only what ipywidgets 7.7 and 8 share."""

import html
from collections.abc import Callable, Iterator, Sequence
from importlib import resources
from typing import Any

import ipywidgets  # type: ignore[import-untyped]

from clfuse.explorer.state.model import Model

Widget = Any  # ipywidgets has no type annotations.


def static(name: str) -> str:
    return (resources.files("clfuse.explorer") / "static" / name).read_text(encoding="utf-8")


def style_sheets() -> str:
    """Every .css file in static/. explorer.css is first, so that the others can override it."""
    names = {each.name for each in (resources.files("clfuse.explorer") / "static").iterdir()}
    others = sorted(name for name in names - {"explorer.css"} if name.endswith(".css"))
    return "\n".join(map(static, ["explorer.css", *others]))


def styled(widget: Widget, *names: str) -> Widget:
    for name in names:
        widget.add_class(f"clfuse-{name}")
    return widget


def set_style(widget: Widget, name: str, is_on: bool) -> None:
    (widget.add_class if is_on else widget.remove_class)(f"clfuse-{name}")


def show_if(widget: Widget, is_shown: object) -> None:
    set_style(widget, "hidden", not is_shown)


def box(names: str, *children: Widget) -> Widget:
    return styled(ipywidgets.Box(children), *names.split())


def text(names: str, value: str = "") -> Widget:
    """Its value is HTML, so pass any text of the user's through `html.escape`."""
    return styled(ipywidgets.HTML(value), "text", *names.split())


def paragraph(content: str, kind: str = "") -> str:
    return f'<div class="clfuse-paragraph {kind}">{html.escape(content)}</div>' if content else ""


def button(model: Model, label: str, name: str, action: Callable[[], object], tip: str) -> Widget:
    made = styled(ipywidgets.Button(description=label, tooltip=tip), name)
    made.on_click(lambda _: model.act(action))
    return made


def control(
    model: Model,
    kind: str,
    name: str,
    action: Callable[[Any], object],
    tip: str = "",
    **traits: Any,
) -> Widget:
    """A widget of the ipywidgets class `kind` that calls `action` with each new value."""
    made = styled(getattr(ipywidgets, kind)(**traits), *name.split())
    if tip:
        setattr(made, "tooltip" if made.has_trait("tooltip") else "description_tooltip", tip)
    return wired(model, made, action)


def wired(model: Model, widget: Widget, action: Callable[[Any], object]) -> Widget:
    widget.observe(lambda change: model.act(lambda: action(change["new"])), "value")
    return widget


def set_choices(choice: Widget, options: Sequence[Any], value: Any) -> None:
    if tuple(choice.options) != tuple(options):
        choice.options = tuple(options)
    choice.value = value


def set_number(number: Widget, value: int, high: int) -> None:
    number.max = high
    number.value = value


def family(widget: Widget) -> Iterator[Widget]:
    """The widget, and every widget that it owns."""
    yield widget
    owned = (getattr(widget, name, None) for name in ("layout", "style"))
    for child in (*getattr(widget, "children", ()), *filter(None, owned)):
        yield from family(child)
