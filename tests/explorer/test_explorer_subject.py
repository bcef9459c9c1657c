"""What is on screen is one program, whether it was generated, edited or given as text."""

import numpy as np
import pytest
from explorer_support import Hands

import clfuse as cf
from clfuse.explorer.maps.table import MAPS

SCALE = """__kernel void scale(int n, float by, __global const float *x, __global float *y) {
    int i = get_global_id(0);
    if (i < n) y[i] = by * x[i] + SHIFT;
}
"""


def scale_program(**changes):
    x = np.arange(12, dtype=np.float32)
    given = {"global_size": 16, "local_size": 4, "defines": {"SHIFT": 0}}
    given["reference"] = lambda by, x: by * x
    return cf.opencl(SCALE, 12, 2.0, x, cf.Out(12), **given | changes)


def run_edit(hands, old, new):
    source = hands.model.scene.launch.source
    assert old in source
    hands.model.act(lambda: hands.model.run_edit(source.replace(old, new)))
    hands.wait()
    assert not hands.model.error
    return hands.model.tasks["run"].result


@pytest.fixture
def text():
    hands = Hands(cf.explore(scale_program()))
    hands.wait()
    return hands


def test_text_opens_on_a_measured_map_and_has_no_predicted_one(text):
    assert text.explorer.view == "accesses" and not text.model.error
    assert text.note("y", 0, 11) == "work-item (0, 11), stored once"
    assert "loads 1 cell of x; stores 1 cell of y" in text.text("caption")
    with pytest.raises(cf.ClfuseError, match="this kernel has none"):
        text.explorer.view = "regions"
    for name in (name for name, kind in MAPS.items() if kind.is_measured):
        text.explorer.view = name
        text.wait()
        assert not text.model.error


def test_an_edit_becomes_the_program_and_the_measured_maps_follow(text):
    run_edit(text, "i < n", "i < n - 1")
    assert "i < n - 1" in text.explorer.program.source and text.explorer.view == "error"
    text.explorer.view = "owners"
    text.wait()
    assert text.note("y", 0, 11) == "never stored"
    text.model.act(text.model.discard_edit)
    text.wait()
    assert text.explorer.program.source == SCALE
    assert text.note("y", 0, 11) == "work-item (0, 11), stored once"


def test_build_errors_have_their_line_and_column(text):
    ((line, column, message),) = run_edit(text, "by * x", "bye * x").build_errors
    assert (line, column) == (3, 23) and "bye" in message


def test_what_a_kernel_prints_is_kept_once_and_reaches_no_cell(text, capsys):
    result = run_edit(
        text, "    if (i < n)", '    if (i == 3) printf("i is %d\\n", i);\n if (i < n)'
    )
    assert result.printed == "i is 3\n" and capsys.readouterr().out == ""


def test_a_predicted_map_of_an_edit_says_whose_it_is():
    hands = Hands(cf.explore())
    assert run_edit(hands, "// relu", "// mine").report.ok
    assert "for the generated kernel" in hands["picture"].alt
    hands.explorer.view = "owners"
    hands.wait()
    assert "measured, for the edited source" in hands["picture"].alt
