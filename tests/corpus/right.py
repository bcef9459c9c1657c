"""Right kernels, each with its launch, its NumPy reference, and counts that were worked out from
its text. A count is of the times that an access is made, so a vector counts once."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import clfuse as cf

KERNELS = Path(__file__).parent / "kernels"


@dataclass(frozen=True)
class Case:
    kernel: str  # as file:name
    args: tuple
    global_size: tuple | int
    local_size: tuple | int
    reference: object
    loads: dict
    stores: dict
    atomics: dict = field(default_factory=dict)
    banks: dict = field(default_factory=dict)  # the worst conflict, by local array
    lines: dict = field(default_factory=dict)  # the most cache lines a warp touches, by tensor
    defines: dict = field(default_factory=dict)

    @property
    def path(self):
        return KERNELS / f"{self.kernel.partition(':')[0]}.cl"

    def program(self, text=None, **options):
        return cf.opencl(
            text or self.path,
            *self.args,
            global_size=self.global_size,
            local_size=self.local_size,
            name=self.kernel.partition(":")[2],
            defines=self.defines,
            include=KERNELS,
            reference=self.reference,
            **options,
        )


rng = np.random.default_rng(0)


def floats(*shape):
    return rng.standard_normal(shape, np.float32)


def ints(*shape):
    return rng.integers(1, 1000, shape, np.int32)


def basics():
    n = 50
    yield (
        "vadd",
        Case(
            "basics:vadd",
            (floats(n), floats(n), cf.Out(n), n),
            64,
            32,
            lambda a, b: a + b,
            loads={"a": n, "b": n},
            stores={"c": n},
            lines={"a": 32 * 4 // 64},
        ),
    )
    yield (
        "saxpy",
        Case(
            "basics:saxpy",
            (n, 1.5, floats(n), cf.Out(n, start=floats(n))),
            16,
            8,
            lambda alpha, x, y: y + alpha * x,
            loads={"x": n, "y": n},
            stores={"y": n},
        ),
    )
    yield (
        "scale4",
        Case(
            "basics:scale4",
            (floats(n), cf.Out(n), 3, n),
            16,
            16,
            lambda src, by: src * by,
            loads={"src": n // 4 + n % 4},
            stores={"dst": n // 4 + n % 4},
        ),
    )
    p, q = floats(2, 32).astype(np.float16)
    yield (
        "halves",
        Case(
            "basics:add_halves",
            (p, q, cf.Out(32, np.float16)),
            8,
            8,
            lambda p, q: p + q,
            loads={"p": 32 // 4, "q": 32 // 4},
            stores={"r": 32 // 4},
        ),
    )


def products():
    m, n, k, ts = 13, 11, 19, 8
    args, items, steps = (m, n, k, floats(m, k), floats(k, n), cf.Out((m, n))), 16 * 16, 3
    yield (
        "gemm naive",
        Case(
            "gemm:naive",
            args,
            (16, 16),
            (8, 8),
            lambda A, B: A @ B,
            loads={"A": m * n * k, "B": m * n * k},
            stores={"C": m * n},
        ),
    )
    # Each of the two columns of groups reads all of A, and each of the two rows all of B.
    yield (
        "gemm tiled",
        Case(
            "gemm:tiled",
            args,
            (16, 16),
            (8, 8),
            lambda A, B: A @ B,
            loads={
                "A": 2 * m * k,
                "B": 2 * k * n,
                "Asub": items * steps * ts,
                "Bsub": items * steps * ts,
            },
            stores={"C": m * n, "Asub": items * steps, "Bsub": items * steps},
            banks={"Asub": 1, "Bsub": 1},
        ),
    )
    yield (
        "gemm pointers",
        Case(
            "gemm_pointers:mmul",
            args[1:],
            m,
            1,
            lambda a, b: a @ b,
            loads={"a": m * n * k, "b": m * n * k},
            stores={"c": m * n},
        ),
    )
    m, n, k, block, wpt = 16, 32, 48, 16, 2
    terms, arrays = m * n * k, (floats(m, k), floats(k, n), cf.Out((m, n)))
    # A warp reads four rows of alm, 16 words apart, so two in each of two banks.
    yield (
        "gemm registers",
        Case(
            "gemm_registers:gemm_registers",
            (n, k, *arrays),
            (n // wpt, m // wpt),
            (8, 8),
            lambda a, b: a @ b,
            defines={"PRECISION": 32},
            loads={
                "a": terms // block,
                "b": terms // block,
                "alm": terms // wpt,
                "blm": terms // wpt,
            },
            stores={"c": m * n, "alm": terms // block, "blm": terms // block},
            banks={"alm": 2, "blm": 1},
        ),
    )
    yield (
        "gemm macros",
        Case(
            "gemm_macros:gemm_mm",
            arrays,
            (n // 4, m // 2),
            (4, 4),
            lambda lhs, rhs: lhs @ rhs,
            defines={"PRECISION": 32, "M0": 2, "N": n, "K": k},
            loads={"lhs": terms // 4, "rhs": terms // (4 * 2)},
            stores={"dst": m * n // 4},
        ),
    )


def transposes():
    h, w = 32, 64
    args = cf.Out((w, h)), floats(h, w), w, h
    yield (
        "transpose naive",
        Case(
            "transpose:transposeNaive",
            args,
            (w, h),
            (32, 2),
            lambda idata: idata.T,
            loads={"idata": h * w},
            stores={"odata": h * w},
            lines={"idata": 2, "odata": 32},
        ),
    )
    for label, pad, conflict in [("tiled", 0, 32), ("padded", 1, 1), ("padded by two", 2, 2)]:
        yield (
            f"transpose {label}",
            Case(
                "transpose:transposeTiled",
                args,
                (w, h // 4),
                (32, 8),
                lambda idata: idata.T,
                defines={"PAD": pad},
                loads={"idata": h * w, "tile": h * w},
                stores={"odata": h * w, "tile": h * w},
                banks={"tile": conflict},
                lines={"idata": 2, "odata": 2},
            ),
        )


def reductions():
    # A tree over g cells has g - 1 sums, each of two loads and a store. Then one load more.
    g, groups = 64, 3
    x, out, shared = ints(groups, g), cf.Out(groups, np.int32), cf.Local(g, np.int32)
    tree = {"sdata": groups * (2 * g - 1)}
    # In "strided", 32 lanes first ask for every other one of 64 words.
    for name, conflict in [("interleaved", 1), ("strided", 2), ("sequential", 1)]:
        yield (
            f"reduce {name}",
            Case(
                f"reduce:{name}",
                (x, out, shared),
                groups * g,
                g,
                lambda in_: in_.sum(axis=1),
                loads={"in": groups * g, **tree},
                stores={"out": groups, **tree},
                banks={"sdata": conflict},
            ),
        )
    yield (
        "reduce unrolled",
        Case(
            "reduce:unrolled",
            (ints(groups, 2 * g), out, shared),
            groups * g,
            g,
            lambda in_: in_.sum(axis=1),
            loads={"in": 2 * groups * g, **tree},
            stores={"out": groups, **tree},
        ),
    )
    yield (
        "reduce total",
        Case(
            "reduce:total",
            (ints(500), cf.Out(1, np.int32, start=0), shared, 500),
            groups * g,
            g,
            lambda in_: in_.sum(),
            loads={"in": 500, **tree},
            stores=tree,
            atomics={"out": groups},
        ),
    )


def scans():
    n, shared = 16, cf.Local(16, np.int32)
    # The round of reach r loads 2n - r cells. Rounds 1 and 4 read ping, as does the last line.
    yield (
        "scan hillis steele",
        Case(
            "scan:hillis_steele",
            (ints(n), cf.Out(n, np.int32), shared, shared),
            n,
            n,
            lambda input: np.cumsum(input),
            loads={"input": n, "ping": 4 * n - (1 + 4) + n, "pong": 4 * n - (2 + 8)},
            stores={"output": n, "ping": 3 * n, "pong": 2 * n},
        ),
    )
    n = 64
    # Each of the n - 1 nodes has two loads and a store going up, and three and two going down.
    yield (
        "scan blelloch",
        Case(
            "scan:blelloch",
            (ints(n), cf.Out(n, np.int32), cf.Local(n, np.int32), n),
            n // 2,
            n // 2,
            lambda input: np.cumsum(input) - input,
            loads={"input": n, "temp": 5 * (n - 1) + n},
            stores={"output": n, "temp": n + 1 + 3 * (n - 1)},
            banks={"temp": 2},
        ),
    )


def histograms():
    def count(pixels):
        return np.bincount(pixels >> 4, minlength=16)

    n, groups = 256, 2
    args = rng.integers(0, 256, n, np.uint8), cf.Out(16, np.uint32, start=0)
    yield (
        "histogram global",
        Case(
            "histogram:HistogramGlobal",
            args,
            n,
            32,
            count,
            loads={"pixels": n},
            stores={},
            atomics={"bins": n},
        ),
    )
    yield (
        "histogram local",
        Case(
            "histogram:HistogramLocal",
            args,
            n // 4,
            32,
            count,
            loads={"pixels": n // 4, "localBins": groups * 16},
            stores={"localBins": groups * 16},
            atomics={"localBins": n, "bins": groups * 16},
        ),
    )


def stencils():
    def jacobi(u):
        p = np.pad(u, 1, "edge")
        return 0.25 * (p[1:-1, :-2] + p[1:-1, 2:] + p[:-2, 1:-1] + p[2:, 1:-1])

    def laplace(u, lap):
        near = sum(np.roll(u, by, axis) for axis in range(3) for by in (1, -1))
        lap[1:-1, 1:-1, 1:-1] = (near - 6 * u)[1:-1, 1:-1, 1:-1]

    n, groups, r = 96, 3, 2
    yield (
        "stencil halo",
        Case(
            "stencil:smooth",
            (floats(n), floats(5), cf.Out(n), n),
            n,
            32,
            lambda u, w: np.correlate(u, w, "same"),
            loads={"u": n + 2 * r * (groups - 1), "w": 5 * n, "s": 5 * n},
            stores={"v": n, "s": n + 2 * r * groups},
        ),
    )
    n, groups = 16 * 24, 6
    yield (
        "stencil 2d",
        Case(
            "stencil:jacobi",
            (floats(16, 24), cf.Out((16, 24))),
            (24, 16),
            (8, 8),
            jacobi,
            loads={"u": groups * 100, "t": 4 * n},
            stores={"v": n, "t": groups * 100},
        ),
    )
    inner = 3 * 4 * 5
    yield (
        "stencil 3d",
        Case(
            "laplace3d:laplace",
            (floats(5, 6, 7), cf.Out((5, 6, 7), start=0), 7, 6, 5),
            (8, 6, 6),
            (4, 2, 2),
            laplace,
            loads={"u": 7 * inner},
            stores={"lap": inner},
        ),
    )


def bodies():
    def forces(cells):
        d = cells[None, :, :3] - cells[:, None, :3]
        return (d * (cells[:, 3] / ((d * d).sum(axis=2) + 0.5) ** 1.5)[..., None]).sum(axis=1)

    n, groups = 24, 3
    cells, fields = floats(n, 4), ["x", "y", "z", "mass"]
    structs = cells.view([(name, "f4") for name in fields])[:, 0]
    params = np.array((0.5, n), [("softening", "f4"), ("count", "i4")])
    yield (
        "nbody structs",
        Case(
            "nbody:all_pairs",
            (structs, cf.Out((n, 3)), params),
            n,
            8,
            lambda bodies: forces(np.stack([bodies[name] for name in fields], axis=1)),
            loads={"bodies": n + 4 * n * n},
            stores={"force": n},
        ),
    )
    yield (
        "nbody tiles",
        Case(
            "nbody:by_tiles",
            (cells, cf.Out((n, 4)), cf.Local((8, 4)), 0.5),
            n,
            8,
            lambda bodies: np.pad(forces(bodies), [(0, 0), (0, 1)]),
            loads={"bodies": n + n * groups, "cache": n * n},
            stores={"force": 2 * n, "cache": n * groups},
            banks={"cache": 1},
        ),
    )


def sparse():
    def product(row_ptr, cols, vals, x):
        return np.add.reduceat(vals * x[cols], row_ptr[:-1])

    n = 12
    row_ptr = np.cumsum(np.arange(n + 1), dtype=np.int32)  # Row r has r + 1 entries.
    nnz = n * (n + 1) // 2
    args = row_ptr, rng.integers(0, 20, nnz, np.int32), floats(nnz), floats(20), cf.Out(n)
    loads = {"row_ptr": 2 * n, "cols": nnz, "vals": nnz, "x": nnz}
    yield "spmv scalar", Case("spmv:csr_scalar", args, n, 4, product, loads, {"y": n})
    yield (
        "spmv vector",
        Case(
            "spmv:csr_vector",
            args,
            4 * n,
            4,
            product,
            loads={**loads, "first": 4 * n, "last": 4 * n, "partial": 4 * n},
            stores={"y": n, "first": n, "last": n, "partial": 4 * n},
        ),
    )


def sorts():
    def step(data, j, k):
        i = np.arange(len(data))
        takes_least = ((i & k) == 0) == ((i & j) == 0)
        return np.where(takes_least, np.minimum(data, data[i ^ j]), np.maximum(data, data[i ^ j]))

    n, steps = 32, 5 * 6 // 2
    data = cf.Out(n, np.int32, start=rng.permutation(n).astype(np.int32))
    yield (
        "bitonic step",
        Case(
            "bitonic:bitonic_step",
            (data, 4, 8),
            n,
            8,
            step,
            loads={"data": 4 * n // 2},
            stores={"data": n},
        ),
    )
    yield (
        "bitonic sort",
        Case(
            "bitonic:bitonic_sort",
            (data,),
            n // 2,
            n // 2,
            lambda data: np.sort(data),
            loads={"data": steps * n},
            stores={"data": steps * n},
        ),
    )


def copies():
    n = 3 * 32
    yield (
        "async copy",
        Case(
            "async:reverse_chunks",
            (floats(3, 32), cf.Out((3, 32))),
            n,
            32,
            lambda src: src[:, ::-1],
            loads={"src": n, "inbox": n, "outbox": n},
            stores={"dst": n, "inbox": n, "outbox": n},
        ),
    )
    yield (
        "async strided",
        Case(
            "async:column_steps",
            (floats(32, 3), cf.Out((3, 32)), 3),
            n,
            32,
            lambda src: np.diff(src.T, prepend=np.float32(0)),
            loads={"src": n, "column": 2 * n - 3},
            stores={"dst": n, "column": n},
        ),
    )


def homework():
    def softmax(X):
        e = np.exp(X - X.max(axis=1, keepdims=True))
        return e / e.sum(axis=1, keepdims=True)

    rows, cols, t = 3, 21, 8
    n = rows * cols
    yield (
        "softmax",
        Case(
            "homework:softmax",
            (floats(rows, cols), cf.Out((rows, cols)), cols, cf.Local(t)),
            rows * t,
            t,
            softmax,
            loads={"X": 2 * n, "Y": n, "tmp": 2 * rows * t * t},
            stores={"Y": 2 * n, "tmp": 2 * rows * t},
        ),
    )
    image = rng.integers(0, 255, (16, 4), np.uint8)
    image[[2, 3, 12]] = 255
    # Three work-items store the same 1, which is no race. Lanes that lie apart are two accesses.
    yield (
        "swizzle",
        Case(
            "homework:swap_rb",
            (cf.Out((16, 4), np.uint8, image), cf.Out(1, np.int32, 0)),
            16,
            8,
            lambda img: (img[:, [2, 1, 0, 3]], [1]),
            loads={"img": 3 * 16},
            stores={"img": 2 * 16, "found": 3},
        ),
    )


FAMILIES = basics, products, transposes, reductions, scans, histograms, stencils, bodies, sparse
RIGHT = dict(case for family in (*FAMILIES, sorts, copies, homework) for case in family())
