"""argmax and argmin: a reduction that keeps, beside each extreme, the place where it was found."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from clfuse.core.layout import DType
from clfuse.graph import folds
from clfuse.lowering.frame import Frame
from clfuse.lowering.roots.fold import Combine, combiner, fold_group, fold_lanes
from clfuse.lowering.roots.reduction.frame import SharedFrame
from clfuse.lowering.roots.reduction.terms import Reduction, TermRange, Terms
from clfuse.writer import internal
from clfuse.writer.tile import Tile


@dataclass(frozen=True)
class ArgReduction(Reduction):
    @property
    def partials(self) -> dict[str, DType]:
        """A place is as wide as a value, so that one mask chooses between both."""
        return {"parts": self.dtype, "places": np.dtype(f"i{max(self.dtype.itemsize, 4)}")}

    def _beats(self, term: Tile, best: Tile) -> Tile:
        is_max = self.node.name == "argmax"
        if self.dtype.kind != "f":
            return term > best if is_max else term < best
        return ~(term <= best if is_max else term >= best) & (best == best)

    def combine(self, frame: Frame, terms: Terms, part: TermRange | None = None) -> list[Tile]:
        w, extreme = frame.w, folds.SEARCHES[self.node.name]
        has_lanes, index = self.in_lanes and terms.width > 1, self.partials["places"]
        shape, suffix = (w.tile_shape[0], terms.width), "_lanes" * has_lanes
        best = w.tile("best" + suffix, shape, self.dtype, folds.neutral(extreme, self.dtype))
        place = w.tile(self.label + suffix, shape, index, 0)

        def take(into: Tile, k: Tile, width: int) -> None:
            term = terms.load(k, width)
            at = terms.places(k, width) if terms.places else w.cast(k, index)
            w.comment("The first of a tie stays" + (", as does a NaN." if has_nan else "."))
            wins = w.let("wins", self._beats(term, into))
            into[:] = w.select(wins, term, into)
            place[:, :width] = w.select(wins, at, place[:, :width])

        def first_best(
            best: Tile, place: Tile, fold: Callable[[Tile, Combine, str], Tile]
        ) -> list[Tile]:
            top = fold(
                w.tile("candidates", best.shape, best.dtype, best), combiner(w, extreme), "best"
            )
            w.comment("Of those that have the best, the first place wins.")
            is_best = (best == top) | (best != best) if has_nan else best == top
            place[:] = w.select(is_best, place, np.iinfo(index).max)
            return [top, fold(place, w.min, self.label)]

        has_nan = self.dtype.kind == "f"
        self.loop(frame, terms, part, best, take)
        if has_lanes:
            if not terms.places:
                place += w.cast(internal.lane_numbers(w, terms.width), index)
            best, place = first_best(best, place, partial(fold_lanes, w))
        if isinstance(frame, SharedFrame):
            fold = partial(fold_group, w, dimension=frame.dimension, me=frame.sharer)
            best, place = first_best(best, place, fold)
        return [best, place]
