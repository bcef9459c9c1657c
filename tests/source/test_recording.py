from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest
from recorded_runs import run, run_both

from clfuse.core.errors import UnsupportedError
from clfuse.ir.record import Cursor, Field
from clfuse.source.recording import record
from clfuse.source.unit import parse

GOLDEN = Path(__file__).parent.parent / "golden"


def floats(count):
    return np.random.default_rng(count).uniform(1, 2, count).astype(np.float32)


def ints(count):
    return np.arange(count, dtype=np.int32)


def test_pointers_helpers_and_updates():
    text = """\
#define AT(p, i) (*((p) + (i)))
#define SCALE(f) ((f) * 2.0f)
typedef __global float *row_t;
float pop(row_t *cursor);
inline row_t second(row_t p) { return p + 1; }
__kernel __attribute__((vec_type_hint(float))) void bump(__global int *n) { ++*n; }
int zero(void) { return 0; }
__kernel void k(__global float x[], __global float *restrict y, __global int *n) {
    row_t p = x;
    float a = *p++, b = pop(&p);
    AT(y, 2) += SCALE(a) * b;
    y[n[1]--] = 3[x];
    *second(y + 4) = sizeof(x[99]) + sizeof pop(&p) + zero();
    bump(n + 2);
    y[6] = y[7] = n[0] && x[0] ? x[1] : x[2];
    switch (n[3]) { case 3: n[3] <<= 2; break; default: n[0] = 9; }
}
float pop(row_t *cursor) { return *(*cursor)++; }
"""
    found = run_both(text, [floats(4), floats(8), ints(4)], (1,), (1,))
    assert [access[:3] for access in found.accesses(0)] == [
        ("load", "x", 0), ("load", "x", 4), ("load", "y", 8), ("store", "y", 8),
        ("load", "n", 4), ("store", "n", 4), ("load", "x", 12), ("store", "y", 4),
        ("store", "y", 20), ("load", "n", 8), ("store", "n", 8),
        ("load", "n", 0), ("load", "x", 8), ("store", "y", 28), ("store", "y", 24),
        ("load", "n", 12), ("load", "n", 12), ("store", "n", 12),
    ]  # fmt: skip
    assert [site.line for _, site, _ in found.described()][:4] == [10, 18, 11, 11]


def test_vectors_and_structs_touch_only_their_lanes():
    text = """
typedef struct { char tag; float2 at; int hits[2]; } Body;
struct pair { short a, b; };
enum mode { OFF, ON };
__kernel void k(__global float4 *v, __global Body *body, __global struct pair *pairs) {
    __local float3 three[2];
    __local enum mode mode;
    v[0].xz = v[1].hi;
    (v + 2)->s3 *= v[2].lo.y;
    v[3] = (float4)(v[0].wzy, 1.0f) + (float4)body->hits[1]++;
    Body copy = body[0];
    struct pair two = {.b = pairs->a, .a = 1}, other = two;
    body[1] = copy;
    body[1].at.y = ((__global float *)v)[5];
    pairs[1] = other;
    three[1] = (float3)(1, 2, 3);
    mode = ON;
    v[1][mode] = three[1].z;
}"""
    body = ints(12)
    body[[0, 1, 6, 7]] = 0
    found = run_both(text, [floats(16), body, ints(2)], (1,), (1,))
    assert found.accesses(0) == [
        ("load", "v", 24, 8), ("store", "v", 0, 4), ("store", "v", 8, 4),
        ("load", "v", 44, 4), ("load", "v", 36, 4), ("store", "v", 44, 4),
        ("load", "v", 12, 4), ("load", "v", 8, 4), ("load", "v", 4, 4),
        ("load", "body", 20, 4), ("store", "body", 20, 4), ("store", "v", 48, 16),
        ("load", "body", 0, 1), ("load", "body", 8, 16), ("load", "pairs", 0, 2),
        ("store", "body", 24, 1), ("store", "body", 32, 16),
        ("load", "v", 20, 4), ("store", "body", 36, 4), ("store", "pairs", 4, 4),
        ("store", "three", 16, 12), ("store", "mode", 0, 4),
        ("load", "mode", 0, 4), ("load", "three", 24, 4), ("store", "v", 20, 4),
    ]  # fmt: skip
    assert [(m.name, m.shape, m.dtype) for m in found.recorded.memories[3:]] == [
        ("three", (2, 4), np.float32),
        ("mode", (1,), np.uint32),
    ]


def test_built_in_functions_with_pointers(capfd):
    text = """
#pragma OPENCL EXTENSION cl_khr_global_int32_base_atomics : enable
__constant float TABLE[] = {1, 2, 3, 4};
float first(__constant float *p) { return p[1]; }
__kernel void k(__global float *x, __global half *h, volatile __global int *n,
                __constant float *c) {
    float own[4];
    vstore4(vload4(0, TABLE), 0, own);
    vstore3(vload3(1, x) + own[1], 2, x);
    vstore_half2_rtz(vloada_half3(1, h).xy + vload_half(1, h), 1, h);
    x[0] = fract(x[1], x + 2) + first(TABLE) + first(c) + TABLE[2];
    x[3] = frexp(c[0], (__global int *)n + 3);
    atom_add(n, atomic_cmpxchg(&n[1], 1, n[2]));
    atomic_xchg(x + 4, 0.5f);
    prefetch(x, 100);
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    printf("é %s %d\\n", "text", n[2]);
}"""
    arguments = [floats(9), floats(8).astype(np.float16), ints(4), floats(2)]
    run(text, arguments, (1,), (1,))
    assert "text" not in capfd.readouterr().out
    assert run_both(text, arguments, (1,), (1,)).accesses(0) == [
        ("load", "x", 12, 12), ("store", "x", 24, 12),
        ("load", "h", 8, 6), ("load", "h", 2, 2), ("store", "h", 4, 4),
        ("load", "x", 4, 4), ("store", "x", 8, 4), ("load", "c", 4, 4), ("store", "x", 0, 4),
        ("load", "c", 0, 4), ("store", "n", 12, 4), ("store", "x", 12, 4),
        ("load", "n", 8, 4), ("atomic", "n", 4, 4), ("atomic", "n", 0, 4),
        ("atomic", "x", 16, 4), ("load", "n", 8, 4),
    ]  # fmt: skip


STRAYS = """
__kernel void k(__global float *x, __global float *y, uint far) {
    __local float a[2][2], b[4];
    size_t i = get_global_id(0);
    a[2][0] = 1;
    y[0] = x[i - 1] + x[far] + b[-1];
    vstore4(vload4(0, x + 2), 0, y + 1);
    vstore2((float2)(7, 8), 0, y + 5);
    atomic_inc((__global int *)y - 100000000);
}"""


def test_a_stray_is_logged_against_its_own_memory_and_harmless():
    x = floats(4)
    found = run(STRAYS, [x, floats(6), np.uint32(2**32 - 1)], (1,), (1,))
    np.testing.assert_array_equal(found.results[1], [0, x[2], x[3], 0, 0, 7])
    assert [access[1:3] for access in found.accesses(0)] == [
        ("a", 16), ("x", -4), ("x", 2**31 - 1), ("b", -4), ("y", 0),
        ("x", 8), ("y", 4), ("y", 20), ("y", -400000000),
    ]  # fmt: skip
    at = found.rows[7, Field.VALUE]
    assert found.values[at : at + 8].view(np.float32).tolist() == [7, 8]


def test_strays_only_and_a_full_log():
    arguments = [floats(4), floats(6), np.uint32(0)]
    found = run(STRAYS, arguments, (1,), (1,), strays_only=1)
    assert [name for _, name, *_ in found.accesses(0)] == ["a", "x", "b", "x", "y", "y"]
    full = run(STRAYS, arguments, (1,), (1,), room=1)
    assert full.cursors[[Cursor.ROWS, Cursor.BYTES]].tolist() == [9, 32]


def test_swapped_pointers_are_told_apart_by_address():
    text = """
__kernel void scan(__global const int *in, __global int *out, __local int *ping) {
    __local int pong[8];
    __local int *both[2] = {ping, pong};
    int i = get_local_id(0);
    both[0][i] = in[get_global_id(0)];
    __attribute__((opencl_unroll_hint))
    for (int d = 1; d < 8; d *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        both[1][i] = both[0][i] + (i >= d ? both[0][i - d] : 0);
        __local int *t = both[0]; both[0] = both[1]; both[1] = t;
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
    out[get_global_id(0)] = both[0][i];
}"""
    found = run_both(text, [ints(16), ints(16), cl.LocalMemory(32)], (16,), (8,))
    assert found.counts() == {
        "load in": 16, "store out": 16, "barrier": 64, "store ping": 32, "store pong": 32,
        "load ping": 2 * (15 + 12), "load pong": 2 * (14 + 8),
    }  # fmt: skip
    *_, (last, _, _) = found.described(9)
    assert (last[Field.LOCAL_INTERVAL], last[Field.GLOBAL_INTERVAL]) == (3, 1)


def test_items_share_a_path_after_loops_of_different_lengths():
    text = """
int get(__global int *x, int i) { return x[i]; }
__kernel void k(__global int *x, __global int *y) {
    int i = get_global_id(1) * 2 + get_global_id(0), sum = 0, n = 0;
    for (int round = 0; round < 2; round++) {
        int j = 0;
        while (x[j] < i) j++;
        do if (j == 1) continue; else sum += get(x, j); while (j-- > 0);
        sum += get(x, 0) + get(x, 1);
    }
again:
    sum += x[n];
    if (n++ < i) goto again;
    y[i] = sum;
}"""
    found = run_both(text, [ints(4), ints(4)], (2, 2), (2, 1))
    instances = [
        [(row[Field.SITE], row[Field.PATH]) for row, _, _ in found.described(item)]
        for item in range(4)
    ]
    assert all(len(set(each)) == len(each) for each in instances)
    assert set(instances[0]) < set(instances[3])


COPY = """
__kernel void k(__global const float2 *x, __global float2 *y) {
    __local float2 tile[6];
    event_t events[2];
    events[0] = async_work_group_strided_copy(tile, x, 6, 2, 0);
    barrier(CLK_LOCAL_MEM_FENCE);
    wait_group_events(1, events);
    tile[get_local_id(0)] *= 2;
    barrier(CLK_LOCAL_MEM_FENCE);
    events[1] = async_work_group_copy(y, tile, 6, (event_t)0);
    wait_group_events(1, &events[1]);
}"""


def test_a_copy_is_logged_in_each_interval_until_its_wait():
    found = run_both(COPY, [floats(24), floats(12)], (4,), (4,))
    copies = {}
    for row, site, name in found.described():
        if site.is_copy:
            key = (site.kind, name, row[Field.LOCAL_INTERVAL])
            copies.setdefault(key, set()).add(row[Field.OFFSET] // 8)
    whole = set(range(6))
    assert copies == {
        ("load", "x", 0): {0, 2, 4, 6, 8, 10}, ("store", "tile", 0): whole,
        ("store", "tile", 1): whole, ("load", "tile", 3): whole, ("store", "y", 3): whole,
    }  # fmt: skip


WAITING = """
__kernel void k(__global int *y) {
    volatile __local int ready;
    int i = get_local_id(0);
    if (i == 0) ready = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (i == 3) ready = 12345;
    barrier(CLK_LOCAL_MEM_FENCE);
    while (ready != 12345) {}
    y[i] = ready;
    if (i < 2) barrier(CLK_LOCAL_MEM_FENCE);
}"""


def test_only_the_first_barriers_are_real():
    found = run(WAITING, [ints(4)], (4,), (4,), barriers=2)
    assert found.results[0].tolist() == [12345] * 4
    assert found.counts()["barrier"] == 10


def test_with_no_real_barriers_a_wait_ends_with_the_log():
    found = run(WAITING, [ints(4)], (4,), (4,), barriers=0, room=100)
    assert " barrier(" not in found.recorded.source.partition("__kernel")[2]
    assert found.cursors[Cursor.ROWS] > 100


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        ('asm("trap;");', "assembly"),
        ('__asm__ volatile("trap;");', "assembly"),
        ("unseen(x);", "unseen"),
        ("__builtin_memcpy(x, x + 1, 4);", "__builtin_memcpy"),
        ("__builtin_choose_expr(1, x[0], x[1]) = 1;", "__builtin_choose_expr"),
        ("__atomic_fetch_add(x, 1, 0);", "__atomic_fetch_add"),
        ("_Generic(1, int: x[0]) = 1;", "_Generic"),
        ("struct own { int a; } v = *(__global struct own *)x;", "no name"),
        ("*(__local int *)0 = 1;", "__local pointer"),
    ],
)
def test_what_cannot_be_recorded_is_refused_by_name_and_line(statement, named):
    text = f"void unseen(__global int *);\n__kernel void k(__global int *x) {{\n{statement}\n}}"
    with pytest.raises(UnsupportedError, match=f"line 3: .*{named}"):
        record(parse(text), "k")


def test_older_and_stranger_styles():
    text = """
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define JOIN(a, b) a##b
#define VECTOR(type, n) JOIN(type, n)
#define NEGATIVE -1
#define CALL(f, ...) f(__VA_ARGS__)
typedef unsigned int uint;
typedef struct { union { float4 all; struct { float a, b, c, d; }; float each[4]; }; } Quad;
typedef struct { __global double *cells; int pitch; } Matrix;
__constant int STEP = 2, OFFSETS[2][2] = {{0, 1}, {2, 3}};
__attribute__((overloadable)) int twice(int a) { return 2 * a; }
__attribute__((overloadable)) float twice(__local float *a) { return 2 * *a; }
static inline __attribute__((always_inline)) __global double *at(const Matrix *m, int r, int c)
{ return &m->cells[r * m->pitch + c]; }
static float total(__local float tile[][2]) {
    float sum = 0;
    for (__local float *p = tile[0]; p != tile[2];) sum += twice(p++);
    return sum;
}
__kernel void unused(__global int *x) { __local int own; own = *x; };
__kernel __attribute__((reqd_work_group_size(2, 2, 1)))
void k(__global Quad *q, __global double *m, __global void *raw, const int n)
{
    #pragma OPENCL FP_CONTRACT OFF
    __local float tile[2][2];
    __local bool flag;
    __local union { uint bits; float real; } cell;
    __constant float WEIGHTS[] = {0.5f, 1e-1f, 0x1p-2f, .25f};
    const size_t r = get_local_id(1), c = get_local_id(0), i = OFFSETS[r][c];
    Matrix matrix = {m, STEP};
    tile[r][c] = q[i].b * WEIGHTS[i] + q[i].each[3] + (*(q + i)).all.x;
    if (!i) flag = true, cell.bits = as_uint(1.0f);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (i < n) *CALL(at, &matrix, r, c) -= total(tile) + total(tile) + cell.real;
    else ;
    __global uchar *bytes = (__global uchar *)((size_t)raw + i * 4);
    *(__global VECTOR(uchar, 4) *)bytes += (uchar4)(twice(1-NEGATIVE) + flag);
}"""
    arguments = [floats(16), np.ones(4), ints(4), np.int32(3)]
    assert run_both(text, arguments, (2, 2), (2, 2)).counts() == {
        "load q": 12, "store tile": 4, "store flag": 1, "store cell": 1, "barrier": 4,
        "load m": 3, "store m": 3, "load tile": 24, "load cell": 3,
        "load raw": 4, "store raw": 4, "load flag": 4,
    }  # fmt: skip


def test_a_long_sum_is_not_too_deep():
    terms = " + ".join(f"x[{i}]" for i in range(1500))
    unit = parse(f"__kernel void k(__global float *x) {{ x[0] = {terms}; barrier(1); }}")
    assert len(record(unit, "k").sites) == 1502
    assert unit.barriers_are_uniform("k")


@pytest.mark.parametrize("path", sorted(GOLDEN.glob("*.cl")), ids=lambda path: path.stem)
def test_generated_text_is_recorded_in_one_build(path):
    unit = parse(path.read_text())
    for name in unit.kernels:
        assert {"load", "store"} <= {site.kind for site in record(unit, name).sites}
        assert unit.barriers_are_uniform(name)
