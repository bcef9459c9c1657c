from explorer_support import Hands

import clfuse as cf
from clfuse.explorer.maps.picture import current_picture


def test_choosing_mma_gives_a_kernel_whose_fragments_follow_the_selection():
    hands = Hands(cf.explore())
    hands["size-M"] = 64
    hands["gemm"] = "mma"
    assert not hands.model.error and hands["dtype"].value == "float16"
    columns = hands.explorer.program.kernels[-1].local_size[0]
    hands.explorer.work_item = divmod(37, columns)
    hands["views"] = "fragments"
    hands.wait()
    diagram = current_picture(hands.model).board
    assert "Warp 1 of work-group (0, 0)" in diagram.title
    small, large = diagram.make((4.2, 3.2)), diagram.make((10, 5))
    assert "lane 5, the selected work-item" in [key.label for key in small.keys]
    assert small.words.count("31") >= 12 and "b7" not in small.words and "b7" in large.words


def test_the_8_bit_preset_is_one_kernel_of_integers():
    program = cf.explore(preset="quantised").program
    assert len(program.kernels) == 1 and "double" not in program.source
    assert program.check().ok
