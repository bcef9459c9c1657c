"""A tensor of any rank as a plane."""

from dataclasses import dataclass

import numpy as np

from clfuse.core.layout import Array, plane_cells, plane_shape
from clfuse.plots.draw.viewport import WHOLE


@dataclass(frozen=True)
class Folding:
    """Leading axes are stacked into the rows. With a `width`, one axis is wrapped as text is."""

    shape: tuple[int, ...]
    width: int = 0

    @classmethod
    def of(cls, shape: tuple[int, ...]) -> "Folding":
        """Wraps an axis that is too long to show whole."""
        if len(shape) != 1 or shape[0] <= WHOLE:
            return cls(shape)
        return cls(shape, next((side for side in (16, 32) if shape[0] <= side**2), WHOLE))

    @property
    def plane(self) -> tuple[int, int]:
        if self.width:
            return -(-self.shape[0] // self.width), self.width
        return plane_shape(self.shape)

    @property
    def length(self) -> int | None:
        """Of a wrapped axis, whose last row may be short."""
        return self.shape[0] if self.width else None

    @property
    def height(self) -> int:
        """The rows of each matrix, if several are stacked, and otherwise 0."""
        sizes = [size for size in self.shape[:-1] if size > 1]
        return sizes[-1] if len(sizes) > 1 else 0

    def values(self, tensor: Array, blank: int = 0) -> Array:
        if self.width:
            tensor = np.pad(tensor, (0, -len(tensor) % self.width), constant_values=blank)
        return tensor.reshape(self.plane)

    def cells(self, indices: Array) -> Array:
        """Where these indices, one row each, lie in the plane."""
        cells = plane_cells(indices, self.shape)
        return np.stack(np.divmod(cells[:, 1], self.width), axis=1) if self.width else cells
