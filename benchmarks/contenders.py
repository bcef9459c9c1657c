"""clfuse and its peers. Each is verified against float64 before it is timed."""

import ctypes
import ctypes.util
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import clfuse as cf
from benchmarks.race import Stopwatch, stopwatch
from clfuse.runtime.direct import Runner
from clfuse.runtime.job import job_inputs, plain_job
from clfuse.runtime.session import session_on

Arrays = Sequence[np.ndarray]


def verify(name: str, got: np.ndarray, expected: np.ndarray) -> None:
    """The limit admits rounding, and floor landing on either side, but not TF32."""
    limit = 2e-3 if got.dtype == np.float16 else 1e-4 * (1 + 9 * (got == np.floor(got)).all())
    error = np.linalg.norm(got - expected) / np.linalg.norm(expected)
    if not error < limit:
        raise SystemExit(f"{name} is wrong: its relative error is {error:.2g}.")


def on_device(program: cf.Program, arrays: Arrays, expected: np.ndarray) -> Stopwatch:
    verify("clfuse", program(*arrays), expected)
    return launches(program, arrays)


def launches(program: cf.Program, arrays: Arrays) -> Stopwatch:
    """Every launch of a call, the packing of arguments included, as `Program.time` runs them."""
    plan = program._plan
    runner = Runner(session_on(program.options.device), plain_job(plan), plan.constants)
    return runner.stopwatch(job_inputs(plan, program._arguments(arrays)))


def on_host(fn: Callable[..., Any], arrays: Arrays, expected: np.ndarray) -> Stopwatch:
    """From host arrays to a new host array: a program, or a NumPy function."""
    verify(repr(fn), fn(*arrays), expected)
    return stopwatch(lambda: fn(*arrays))


def pytorch(
    fn: Callable[..., Any], arrays: Arrays, expected: np.ndarray, on_gpu: bool = True
) -> Stopwatch:
    import torch

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    tensors = [torch.from_numpy(array).to("cuda" if on_gpu else "cpu") for array in arrays]
    verify("PyTorch", fn(*tensors).cpu().numpy(), expected)
    return stopwatch(lambda: fn(*tensors), torch.cuda.synchronize if on_gpu else lambda: None)


def clblast(device: Any, a: np.ndarray, b: np.ndarray) -> Stopwatch | None:
    """The product alone, with no bias or ReLU; None where the library is not installed."""
    if not (path := ctypes.util.find_library("clblast")):
        return None
    library, session = ctypes.CDLL(path), session_on(device)
    (m, k), n = a.shape, b.shape[1]
    result = np.empty((m, n), np.float32)
    buffers = [session.upload(x.ravel()) for x in (a, b)] + [session.filled(result.nbytes, 0)]
    row_major, as_given, queue = 101, 111, ctypes.c_void_p(session.queue.int_ptr)

    def multiply() -> None:
        first, second, third = (
            (ctypes.c_void_p(buffer.int_ptr), ctypes.c_size_t(0), ctypes.c_size_t(pitch))
            for buffer, pitch in zip(buffers, (k, n, n), strict=True)
        )
        arguments = [row_major, as_given, as_given, *map(ctypes.c_size_t, (m, n, k))]
        arguments += [ctypes.c_float(1), *first, *second, ctypes.c_float(0), *third]
        if status := library.CLBlastSgemm(*arguments, ctypes.byref(queue), None):
            raise SystemExit(f"CLBlast failed with status {status}.")

    multiply()
    verify("CLBlast", session.download(result, buffers[2]), a.astype(float) @ b)
    return stopwatch(multiply, session.finish)
