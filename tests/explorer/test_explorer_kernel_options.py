"""The explorer keeps, overrides, adopts and exports the options of single kernels."""

import numpy as np
import pytest
from explorer_support import Hands, rebuilt

import clfuse as cf
from clfuse.program import Program


def two_products(a, b):
    return np.tanh(a @ b) @ b


@pytest.fixture
def plain():
    specs = cf.Spec((7, 9)), cf.Spec((9, 9))
    return cf.fuse(two_products, *specs, tile=(2, 2), gemm="native", boundary="partial_first")


@pytest.fixture
def mixed(plain):
    return plain.replace(kernel=0, tile=(3, 5), boundary="overlap").replace(kernel=1, tile=(4, 4))


def schedules(program):
    return [(kernel.options.tile, kernel.options.boundary) for kernel in program.kernels]


def exported(hands):
    return rebuilt(hands.saved("save-python")[1].decode(), two_products=two_products).program


def test_a_program_opens_as_it_is_and_the_controls_follow_the_shown_kernel(mixed):
    hands = Hands(cf.explore(mixed))
    assert hands.explorer.program is mixed
    for kernel, shown in enumerate([(3, "overlap"), (4, "partial_first")]):
        hands["kernel"] = kernel
        assert (hands["tile-rows"].value, hands["boundary"].value) == shown


def test_a_control_overrides_its_option_in_each_kernel_and_leaves_the_others(mixed):
    hands = Hands(cf.explore(mixed, kernel=0))
    hands["boundary"] = "partial_first"  # which the program as a whole had already
    assert schedules(hands.explorer.program) == [
        ((3, 5), "partial_first"),
        ((4, 4), "partial_first"),
    ]
    hands["tile-rows"] = 2
    assert schedules(hands.explorer.program) == [((2, 5), "partial_first")] * 2


def test_keywords_and_attributes_override_too(mixed):
    explorer = cf.explore(mixed, tile=(2, 2))
    assert schedules(explorer.program) == [((2, 2), "overlap"), ((2, 2), "partial_first")]
    explorer.boundary = "guard"
    assert schedules(explorer.program) == [((2, 2), "guard")] * 2


@pytest.mark.parametrize(
    "change",
    [
        lambda p: p.replace(kernel=1, tile=None, k0=2),
        # The packing kernels of the first product renumber the second.
        lambda p: p.replace(kernel=1, gemm="reshaped").replace(kernel=0, gemm="reshaped"),
        # The program's own strategy would hide this mistake.
        lambda p: p.replace(kernel=0, boundary="partial_last").replace(mistake="no_edge"),
        lambda p: p.replace(kernel=0, boundary="partial_last", mistake="no_edge"),
    ],
)
def test_the_exported_python_rebuilds_each_kernel(mixed, change):
    program = change(mixed)
    assert exported(Hands(cf.explore(program))).source == program.source != mixed.source


def test_an_edit_of_such_a_program_is_not_behind_it(mixed):
    text = mixed.kernels[0].source + "// mine\n"
    hands = Hands(cf.explore(mixed.with_source(text)))
    assert hands["editor"].value == text and not hands.shows("note")
    hands.explorer.tile = (2, 2)
    assert hands.shows("note")


def test_the_best_of_several_kernels_is_adopted_whole(monkeypatch):
    found, tune = [], Program.tune

    def from_other_tiles(program, *args, budget, progress):
        other = program.replace(kernel=0, tile=(2, 4)).replace(kernel=1, tile=(1, 2))
        found.append(tune(other, *args, budget=1e-3, progress=progress))
        return found[0]

    monkeypatch.setattr(Program, "tune", from_other_tiles)
    hands = Hands(cf.explore(preset="softmax"))
    hands["pages"] = "tune"
    hands.press("study-tune start")
    hands.press("study-tune adopt")
    assert hands.explorer.program.source == found[0].best.source == exported(hands).source
    assert hands["preset"].value == ""
    hands["size-M"] = 9
    assert [tile for tile, _ in schedules(hands.explorer.program)] == [(2, 4), (1, 2)]
    hands["preset"] = "softmax"
    assert hands.explorer.program.kernels[0].options.tile == (4, 8)


def test_a_packing_kernel_shows_the_options_of_its_product(plain):
    hands = Hands(cf.explore(plain.replace(kernel=0, gemm="reshaped", v0=2), kernel=0))
    assert (hands["gemm"].value, hands["v0"].value) == ("reshaped", 2)
