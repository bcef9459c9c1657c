"""Work an explorer's controls from Python, as the browser does."""

import html
import re

from clfuse.explorer.panels import parts


class Hands:
    """`hands["tile-rows"]` is the widget with the style class clfuse-tile-rows."""

    def __init__(self, explorer):
        self.explorer, self.model = explorer, explorer._model

    def all(self, name, within=None):
        widgets = parts.family(self[within] if within else self.explorer.widget)
        return [w for w in widgets if f"clfuse-{name}" in getattr(w, "_dom_classes", ())]

    def __getitem__(self, name):
        within, _, name = name.rpartition(" ")
        return self.all(name, within)[0]

    def __setitem__(self, name, value):
        self[name].value = value

    def shows(self, name):
        return "clfuse-hidden" not in self[name]._dom_classes

    def press(self, name):
        self[name].click()
        self.wait()

    def wait(self):
        self.model.worker.wait()

    def text(self, name):
        return html.unescape(re.sub("<[^>]*>", " ", self[name].value)).strip()

    @property
    def chips(self):
        return [c.description for c in self.all("chip") if "clfuse-hidden" not in c._dom_classes]

    def marked(self, kind):
        """The source lines that have a mark."""
        listing = self["listing"]
        lines = (listing.lines[number - 1][1] for number in listing.marks.get(kind, ()))
        return [html.unescape(re.sub("<[^>]*>", "", line)) for line in lines]

    def note(self, tensor, row, column):
        """What hovering over a cell says."""
        table = next(each for each in self["picture"].maps if each["name"] == tensor)
        rows, columns = table["rows"]["cells"], table["columns"]["cells"]
        return table["notes"][
            table["noteOf"][rows.index(row) * len(columns) + columns.index(column)]
        ]

    def saved(self, button):
        """The name and content of the file that a button hands to the browser."""
        files = []
        self.explorer._screen._pages["export"]._saver.send = lambda head, buffers: files.append(
            (head["name"], buffers[0])
        )
        self.press(button)
        (file,) = files
        return file


def rebuilt(script, **names):
    """The explorer that a script's last line opens."""
    *body, last = script.strip().split("\n")
    exec("\n".join(body), names)
    return eval(last, names)
