"""Which launches run once, and which temporaries share a buffer."""

import itertools
import random

import clfuse as cf
from clfuse.ir import nodes as ir
from clfuse.lowering.storage import storage_for


def launch(loads, stores):
    kinds = dict.fromkeys(loads, "in") | dict.fromkeys(stores, "out")
    return [ir.Argument(name, name, name, ir.FLOAT, kind) for name, kind in kinds.items()]


def test_a_launch_that_prepares_runs_once_if_nothing_that_it_touches_changes():
    uses = [
        launch("w", "a"),
        launch("a", "b"),
        launch("w", "c"),  # The next stores another part of c.
        launch("x", "c"),
        launch("bc", "y"),
        launch("w", "z"),  # Each call has a new result.
        launch("w", "d"),  # It computes.
        launch("d", "e"),
    ]
    storage = storage_for(uses, dict.fromkeys("abcde", cf.Spec(4)), "w", {*range(6), 7})
    assert (storage.once, storage.buffer_of) == ({0, 1}, {"c": 0, "d": 0, "e": 1})


def test_temporaries_that_are_live_together_never_share():
    rng = random.Random(0)
    for _ in range(50):
        names = [f"t{n}" for n in range(12)]
        specs = {name: cf.Spec(rng.randrange(100)) for name in names}
        uses = [launch(["x", *rng.sample(names[:n], min(n, 2))], [names[n]]) for n in range(12)]
        storage = storage_for(uses, specs, (), ())
        for (_, old), (born, new) in itertools.combinations(enumerate(names), 2):
            if any(a.buffer == old for arguments in uses[born:] for a in arguments):
                assert storage.buffer_of[old] != storage.buffer_of[new]
        assert all(storage.sizes[storage.buffer_of[n]] >= 4 * specs[n].shape[0] for n in names)
