"""A call of the user's function as `cf.fuse` wants it: tensors to tensors, and no change."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from clfuse.core.errors import CheckError, ShapeError
from clfuse.core.layout import Spec
from clfuse.graph import recording as recordings
from clfuse.graph.capture import Argument, capture
from clfuse.graph.holding import Held, held
from clfuse.graph.new_arrays import filled
from clfuse.graph.recording import Recording
from clfuse.graph.scalars import Scalar
from clfuse.graph.symbolic import SymbolicArray
from clfuse.jitting.call import Invocation
from clfuse.jitting.copies import Copy
from clfuse.jitting.outcome import CallOutcome
from clfuse.jitting.stand_ins import refusing_draws


class Pure:
    """It takes the arrays and floats in `parameters`, and gives the outputs of its `CallOutcome`.

    Those in `fixed` have that value, and the others are arrays that are never read. On stand-ins
    it records, and on real arrays it runs the user's plain function on copies.
    """

    def __init__(
        self,
        name: str,
        call: Invocation,
        facts: Sequence[Held],
        fixed: Mapping[int, Any],
        parameters: Mapping[int, Argument],
    ) -> None:
        self.__name__, self.call, self.parameters = name, call, parameters
        self._facts, self._fixed = facts, fixed
        # Of the last recording, even if that failed.
        self.recording: Recording | None = None
        self.arrays: dict[int, SymbolicArray] = {}
        self.printed: list[Any] = []
        self._outcomes: dict[tuple[Any, ...], CallOutcome] = {}

    def taking(self, numbers: Sequence[int]) -> "Pure":
        parameters = {number: self.parameters[number] for number in numbers}
        taken = Pure(self.__name__, self.call, self._facts, self._fixed, parameters)
        taken._outcomes = {_shapes(list(parameters.values())): next(iter(self._outcomes.values()))}
        return taken

    def named(self, values: Sequence[Any]) -> dict[str, Any]:
        return {self.call.names[n]: x for n, x in zip(self.parameters, values, strict=True)}

    def outcome(self, values: Sequence[Any]) -> CallOutcome:
        """For arguments of these shapes. A sweep changes them."""
        shapes = _shapes(values)
        if (found := self._outcomes.get(shapes)) is None:
            pairs = zip(self.parameters.values(), shapes, strict=True)
            specs = [Spec(shape, x.dtype) if isinstance(x, Spec) else x for x, shape in pairs]
            capture(self, self.named(specs))
            found = self._outcomes[shapes]
        return found

    def __call__(self, *values: Any) -> Any:
        recording = recordings.current()
        try:
            outputs = self._record(recording, values) if recording else self._run(values)
        except Exception as error:  # The user's function may raise anything.
            if not recording or _shapes(values) == _shapes(list(self.parameters.values())):
                raise
            raise ShapeError(f"{self.__name__} does not take these sizes: {error}") from error
        return outputs[0] if len(outputs) == 1 else tuple(outputs) or 0

    def copy_for(self, values: Sequence[Any], recording: Recording | None = None) -> Copy:
        given, rows = dict(zip(self.parameters, values, strict=True)), self.call.rows
        arrays = (self._array(number, given, recording) for number in self.call.arrays)
        leaves = dict(zip(self.call.arrays, held(list(arrays), self._facts), strict=True))

        def leaf(number: int) -> Any:
            if number in leaves or number in self._fixed:
                return leaves[number] if number in leaves else self._fixed[number]
            cls, value = rows[number][1], given[number]
            # A program takes Python's floats, which hold each of NumPy's exactly.
            return value if cls is float else Scalar.of(cls, [value]) if recording else cls(value)

        return Copy(self.call, leaf, is_recorded=recording is not None)

    def _array(self, number: int, given: Mapping[int, Any], recording: Recording | None) -> Any:
        shape, dtype = self.call.rows[number][1][:2]
        fixed = self._fixed.get(number)
        if number in given:
            return given[number]
        if recording is None:
            return np.zeros(shape, dtype) if fixed is None else fixed
        if fixed is None:
            return filled(recording, shape, np.dtype(dtype.name), 0)
        node = recording.constants.node(fixed.astype(dtype.name), self.call.names[number])
        return SymbolicArray(recording, node, is_scalar=False)

    def _record(self, recording: Recording, values: Sequence[Any]) -> list[Any]:
        self.recording, recording.may_mutate = recording, True
        recording.taken.update(self.call.names.values())
        copy = self.copy_for(values, recording)
        self.arrays = arrays = {number: copy.made[number] for number in self.call.arrays}
        self.printed, recording.built_ins = copy.printed, copy.built_ins
        began = {number: (x, x.node) for number, x in arrays.items()}
        with refusing_draws(copy.stand_ins):
            outcome = CallOutcome(self.call, copy, copy.run(), began)
        first = dict(list(self._outcomes.items())[:1])
        self._outcomes = first | {_shapes(values): outcome}
        return [SymbolicArray(recording, node) for node in outcome.outputs]

    def _run(self, values: Sequence[Any]) -> list[Any]:
        outcome, copy = self.outcome(values), self.copy_for(values)
        outputs = outcome.outputs_of(self.call, copy, copy.run())
        for number, before in zip(self.parameters, values, strict=True):
            if isinstance(before, np.ndarray):
                after = np.array(copy.made[number])
                for write in (write for write in outcome.writes if write.number == number):
                    after[write.key] = before[write.key]
                if not np.array_equal(after, before, equal_nan=True):
                    name = self.call.names[number]
                    raise CheckError(f"it changes cells of {name} that no kernel does")
        return outputs


def _shapes(values: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(
        x.memory.shape if isinstance(x, SymbolicArray) else () if isinstance(x, float) else x.shape
        for x in values
    )
