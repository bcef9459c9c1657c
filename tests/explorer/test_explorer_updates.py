"""The explorer on a kernel that stores a part of its tensor."""

from explorer_support import Hands
from support import pure

import clfuse as cf


def test_a_part_is_shown_where_it_lies_in_its_tensor():
    def scale(a):
        a[0] = 1
        a[2:7, 3:] *= a[0, 3:]

    program = cf.fuse(pure(scale), cf.Spec((9, 12)), tile=(2, 4))
    hands = Hands(cf.explore(program, kernel=-1, view="owners"))
    hands.wait()
    assert "work-item (1, 1), stored once" in hands.note("out0", 4, 7)
    assert "never stored" in hands.note("out0", 4, 2)
