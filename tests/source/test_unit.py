import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from clfuse.core.errors import BuildError, UnsupportedError
from clfuse.source.recording import record
from clfuse.source.unit import Parameter, parse


def lines(text, **options):
    return [site.line for site in record(parse(text, **options), "k").sites]


def test_a_signature():
    text = """\
typedef float real;
typedef struct { float3 at; int id; } Body;
void helper(void) {}
__attribute__((reqd_work_group_size(TS * 2, (TS), 1)))
kernel void k(global const real x[], constant half *h, local Body *b, uint2 n, global void *v) {}
"""
    (signature,) = parse(text, (("TS", "4"),)).kernels.values()
    assert (signature.required_local_size, signature.line) == ((8, 4, 1), 5)
    assert signature.parameters == (
        Parameter("x", "global", "float", np.dtype("f4"), 1, 4, True, True),
        Parameter("h", "constant", "half", np.dtype("f2"), 1, 2, True, True),
        Parameter("b", "local", "Body", None, 1, 32, True, False),
        Parameter("n", "private", "uint2", np.dtype("u4"), 2, 8, False, False),
        Parameter("v", "global", "void", None, 1, 1, True, False),
    )


TEXT = """\
/* Größe \u2028 \x0c
   两行 */
#define PUT(i, f) \\
\tx[i] = f * 1.0f
__kernel void k(__global float *x) { // goes on \\
   x[9] = 9;
\t_Pragma("unroll") for (int i = 0; i < 2; i++) PUT(i,
\t    FLT_MAX);
\tfloat a = 1; \\
\tx[2] = M_P\\
I_F;
}
"""


def test_lines_are_the_users():
    assert lines(TEXT) == [7, 10]


def test_every_compound_assignment_is_one_token():
    signs = ["+", "-", "*", "/", "%", "<<", ">>", "&", "|", "^"]
    body = "".join(f"    x[0] {sign}= 3;\n" for sign in signs)
    found = lines(f"__kernel void k(__global int *x) {{\n{body}}}")
    assert sorted(found) == sorted(2 * [*range(2, 12)])  # A load and a store on each line.
    with pytest.raises(BuildError, match="expected expression"):
        parse("__kernel void k(__global int *x) { x[0] ^ = 3; }")


def test_a_syntax_error_has_a_caret_under_the_users_text():
    with pytest.raises(BuildError) as caught:
        parse("#define LONG_NAME 1\n__kernel void k() {\n\t/* é */ int a = LONG_NAME + b;\n}")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.line, error.column) == (3, 30)
    *_, line, caret = str(error).splitlines()
    assert line[caret.index("^") :] == "b;"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('\n#include "absent.h"', "absent.h"),
        ("#ifndef TS\n#error Define TS\n#endif", "Define TS"),
        ("#define F(a, b) a\nint F(1);", "2 arguments"),
        ("\n#if 1\n", "Unterminated"),
        ("\n#ifdef\n#endif", "needs an argument"),
        ("\n#inclde <a>", "not a directive"),
        ("\n__kernel void k() { int\u00a0a = “1”; }", "expected"),
        ("\n__kernel void k() {", "expected"),
    ],
)
def test_bad_text_is_named_by_line(text, message):
    with pytest.raises(BuildError, match=message) as caught:
        parse(text)
    assert caught.value.line == 2


def test_predefined_macros_follow_the_device():
    text = """
#if defined(cl_khr_fp64) && __OPENCL_VERSION__ >= CL_VERSION_1_1 && defined M_PI_F
typedef double real;
#else
typedef float real;
#endif
__kernel void k(real x) {}"""
    sizes = [parse(text, has_double=has).kernels["k"].parameters[0].size for has in (True, False)]
    assert sizes == [8, 4]


def test_includes_are_carried_and_read_again(tmp_path):
    (tmp_path / "lib").mkdir()
    outer = '#pragma once\n#include "real.h"\nreal get(__global real *x) { return *x; }\n'
    (tmp_path / "lib/get.h").write_text(outer)
    (tmp_path / "lib/real.h").write_text("#define real float")
    text = (
        '\n#include "lib/get.h"\n#include <lib/get.h>\nkernel void k(global real *x)\n{*x=get(x);}'
    )
    include = (str(tmp_path),)
    unit = parse(text, include=include)
    assert parse(text, include=include) is unit
    assert unit.files == {"lib/get.h": outer, "real.h": "#define real float"}
    assert lines(text, include=include) == [2, 5]
    assert "#define real float" in unit.self_contained
    assert parse(unit.self_contained).kernels["k"].parameters == unit.kernels["k"].parameters
    (tmp_path / "lib/real.h").write_text("#define real short")
    assert parse(text, include=include).kernels["k"].parameters[0].size == 2
    (tmp_path / "lib/real.h").write_text('#include "real.h"')
    with pytest.raises(BuildError, match="nested"):
        parse(text, include=include)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("kernel void k(read_only image2d_t a) {}", "images"),
        ("constant sampler_t s = CLK_FILTER_NEAREST;", "samplers"),
        ("kernel void k(read_only pipe int p) {}", "pipes"),
        ("kernel void k() { enqueue_kernel(get_default_queue(), 0, 0, ^{}); }", "device-side"),
    ],
)
def test_later_features_are_refused_by_name_and_line(text, named):
    with pytest.raises(UnsupportedError, match=f"line 2: .*{named}"):
        parse("\n" + text)


def test_threads_may_parse_at_once():
    def names(n):
        return list(
            parse("#if N >= 0\nkernel void NAME() {}\n#endif", (("NAME", f"k{n}"),)).kernels
        )

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(names, range(8))) == [[f"k{n}"] for n in range(8)]


def test_the_parser_is_loaded_only_to_parse():
    code = "import sys, clfuse.source.recording; print({'clang', 'pcpp'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("body", "is_unset"),
    [
        ("float v; for (int k = 0; k < n; k++) v = v + x[k]; x[0] = v;", True),
        ("float v; for (int k = 0; k < 4; k++) if (k < n) v += x[k]; x[0] = v;", True),
        ("float v[2][2]; v[n][0] += 1; x[0] = v[0][0];", True),
        ("float4 v; if (n) v.x++; x[0] = v.x;", True),
        ("int v; x[v] = 0; v = 1;", True),
        ("float v; for (int k = 0; k < n; k++) x[k] = v = k ? v + 1 : 0;", False),
        ("float v; if (n) v = 1; if (n) x[0] = v;", False),
        ("float v; for (int k = 0; k < n; k++) { if (!k) v = 0; v += x[k]; x[k] = v; }", False),
        ("float v[2] = {0}; v[n] += 1; x[0] = v[0];", False),
        ("float v[2][4]; vstore4((float4)0, 0, v[n]); v[n][0] += 1; x[0] = v[n][0];", False),
        ("float v[2], *p = v; p[0] = 0; v[0] += 1; x[0] = v[0];", False),
        ("float v; x[0] = sincos(x[1], &v); v += 1; x[1] = v;", False),
        ("float4 v; v.x = 1; v.yzw = 2; v += 1; vstore4(v, 0, x);", False),
        ("struct { float a[2]; } v; v.a[0] = 0; v.a[0] += 1; x[0] = v.a[0];", False),
        ("__local float v[2]; v[n] += 1;", False),  # A record finds this one.
    ],
)
def test_a_variable_that_is_read_and_cannot_have_been_set_is_found(body, is_unset):
    unit = parse(f"__kernel void f(int n, __global float *x) {{\n{body}\n}}")
    assert unit.unset_variables("f") == [("v", 2)] * is_unset
