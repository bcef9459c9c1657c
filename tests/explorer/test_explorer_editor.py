"""The editor apart from a browser: its colours, its marks, and the edits that a browser kept."""

import html
import json
import re

import numpy as np
import pytest
from explorer_support import Hands

import clfuse as cf
from clfuse.explorer.panels.editor import moved
from clfuse.explorer.panels.highlight import highlighted
from clfuse.explorer.panels.marks import Mark

STRIDED = """__kernel void strided(__global const float *x, __global float *y) {
    __local float tile[1024];
    int i = get_local_id(0);
    tile[32 * i] = x[i];
    y[i] = tile[32 * i];
}"""


def as_kept(hands, text):
    """What the browser stores for the text in the editor."""
    hands["pages"] = "edit"
    return json.loads(json.dumps(hands["editor"].origin | {"text": text}))


def hand_back(hands, *edits):
    hands["editor"]._handle_custom_msg({"kept": list(edits)}, [])


def test_colours_leave_every_letter_where_it_was():
    lines = ["\tif (a<b) /* <i>", "", "  /* int", "*/ int é = '\"'; // &lt;", "#define X \\", "  "]
    codes = list(highlighted(lines))
    assert [html.unescape(re.sub("<[^>]*>", "", code)) for code in codes] == lines
    assert ["c-keyword" in code for code in codes[:4]] == [True, False, False, True]


def test_a_mark_follows_its_line_and_leaves_one_that_changed():
    (mark,) = moved([Mark("race", [1, 3])], ["a", "b", "c"], ["new", "A", "b", "c"])
    assert mark.lines == [4]


def test_a_trace_puts_its_notes_in_both_panes():
    x = np.ones(32, np.float32)
    program = cf.opencl(STRIDED, x, cf.Out((32,)), global_size=(32,), local_size=(32,))
    hands = Hands(cf.explore(program, view="accesses"))
    hands.wait()
    for pane in ("listing", "editor"):
        assert sorted(hands[pane].notes) == ["4", "5"]
        assert "32-way bank conflict" in hands[pane].notes["4"][0][1]


@pytest.mark.parametrize("preset", ["reshaped", "convolution", "softmax"])
def test_a_kept_edit_comes_back_with_the_controls_that_it_was_made_for(preset):
    old = Hands(cf.explore())
    old["preset"] = preset
    old.explorer.kernel = -1
    new = Hands(cf.explore())
    hand_back(new, as_kept(old, "mine"))
    assert new["editor"].value == "mine" and new.model.is_draft_behind
    assert new.model.draft.scene.launch.source == old.model.scene.launch.source


@pytest.mark.parametrize("damage", [{"key": "of another version"}, {"settings": {}}])
def test_a_kept_edit_never_lands_on_another_kernel(damage):
    old, new = Hands(cf.explore()), Hands(cf.explore())
    old["tile-rows"] = 2
    hand_back(new, as_kept(old, "mine") | damage)
    new["pages"] = "edit"
    assert new["editor"].value == new.explorer.program.source and not new.model.error
    new["tile-rows"] = 2
    assert (new["editor"].value == "mine") == ("settings" in damage)
