import numpy as np
import pytest

import clfuse as cf
from clfuse.core.errors import WriterError
from clfuse.ir.errors import IRError
from clfuse.ir.names import identifier
from clfuse.ir.opcodes import FLOAT_FUNCTIONS, Opcode, float_function
from clfuse.writer import internal


def test_each_function_of_floats_means_on_the_device_what_the_table_says():
    first = [-2.7, -0.6, -0.3, 0.2, 0.7, 1.3, 2.6, 3.4]
    x = np.float32([first, np.roll(first, 3), np.roll(first, 5)])

    def build(w, x, out):
        operands = [w.load(x, (row, 0), (1, 8)) for row in range(3)]
        with w.if_((w.global_id(0) == 0) & (w.global_id(1) == 0)):
            for row, (name, op) in enumerate(FLOAT_FUNCTIONS.items()):
                result = internal.builtin(w, name, *operands[: op.arity])
                w.store(out, (row, 0), w.cast(result, np.float32))

    shape = (len(FLOAT_FUNCTIONS), 8)
    results = cf.kernel(build, x, reference=lambda x: np.zeros(shape, np.float32))(x)
    for got, (name, op) in zip(results, FLOAT_FUNCTIONS.items(), strict=True):
        with np.errstate(invalid="ignore"):
            expected = op.meaning(*x[: op.arity].astype(np.float64))
        np.testing.assert_allclose(got, expected, rtol=1e-5, err_msg=name)


def test_no_variable_can_hide_a_function_in_the_table():
    names = [op.spelling for op in Opcode if op.is_call]
    assert "hypot" in names
    assert [name for name in names if identifier(name) == name] == []


def test_a_function_outside_the_table_is_refused():
    with pytest.raises(IRError, match="'log3' is not among"):
        float_function("log3")


def test_the_wrong_number_of_operands_is_refused_at_the_call():
    with pytest.raises(WriterError, match="fma got 2 operands, but takes 3"):
        cf.KernelWriter().fma(1.0, 2.0)
