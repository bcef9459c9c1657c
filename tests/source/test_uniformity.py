import pytest

from clfuse.source.unit import parse

TEXT = """
#define B barrier(CLK_LOCAL_MEM_FENCE)
void sync(int rounds) { while (rounds--) B; }
int lane(void) { return get_local_id(0); }
int sign_of(int a) { if (a < 0) return -1; return 1; }
void set(int *to, int value) { *to = value; }
__kernel void k(__global int *x, int n) { int i = get_global_id(0), m = n; %s }
"""


@pytest.mark.parametrize(
    "body",
    [
        "if (i < n) x[i] = 1; B;",
        "for (int s = get_local_size(0) / 2; s; s >>= 1) { if (i < s) x[i] += x[i + s]; B; }",
        "if (get_group_id(0) > n) return; B;",
        "B; if (i > n) return; x[i] = 0;",
        "for (int j = i; j < n; j++) { if (x[j]) break; } sync(n);",
        "for (int j = 0; j < n; j++) { switch (i) { case 0: break; } B; }",
        "if (sign_of(n) > 0) B;",
        "for (int j = 0; j < n; j += 4, x += i) B;",
        "for (int j = 0, at = i; j < n; j++, at += 4) B;",
    ],
)
def test_uniform_barriers(body):
    assert parse(TEXT % body).barriers_are_uniform("k")


@pytest.mark.parametrize(
    "body",
    [
        "if (i < n) B;",
        "if (i >= n) return; B;",
        "if (x[0]) B;",
        "if (i) m = 0; if (m) B;",
        "while (m) { B; m = i; }",
        "for (int j = i; j < n; j++) B;",
        "for (; i;) B;",
        "for (;;) { B; if (i) break; }",
        "for (;;) { B; if (i) return; }",
        "while (m--) { if (i) continue; B; }",
        "for (m = 0; m < i; m++) {} sync(m);",
        "do B; while (i--);",
        "if (lane()) sync(1);",
        "if (sign_of(i - 1) > 0) B;",
        "set(&m, i); if (m) B;",
        "int2 v = 0; v.x = i; if (v.x) B;",
        "if (atomic_inc(x)) B;",
        "i && (B, 1);",
        "if (i) goto end; B; end:;",
        "event_t e; if (i) wait_group_events(1, &e);",
    ],
)
def test_barriers_that_may_diverge(body):
    assert not parse(TEXT % body).barriers_are_uniform("k")
