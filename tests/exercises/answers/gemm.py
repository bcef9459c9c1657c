HEAD = "__kernel void matmul(__global const float *a, __global const float *b, __global float *out)"

ANSWERS = {
    "k_tail": [
        HEAD
        + """{
            const float __global *p = a + get_global_id(1) * K, *q = b + get_global_id(0);
            float acc = 0;
            for (int k = K - 1; k >= 0; k--) acc = fma(p[k], q[k * N], acc);
            out[get_global_id(1) * N + get_global_id(0)] = acc;
        }""",
        # An array's length needs K as a constant.
        HEAD
        + """{
            const int row = get_global_id(1), col = get_global_id(0);
            float terms[K + 3];
            float4 sums = 0;
            for (int k = 0; k < K + 3; k++) terms[k] = k < K ? a[row * K + k] * b[k * N + col] : 0;
            for (int k = 0; k < K; k += 4) sums += vload4(0, terms + k);
            out[row * N + col] = sums.x + sums.y + sums.z + sums.w;
        }""",
    ],
}

EQUIVALENT = {
    "k_tail": dict.fromkeys(
        ["for (; k + 5 <= K; k += 4) {", "for (; k + 4 < K; k += 4) {"],
        "The tail takes the last four terms.",
    )
}
