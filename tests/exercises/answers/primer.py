ANSWERS = {
    "differences": [
        """__kernel void differences(__global const float *x, __global float *out, int n) {
            size_t i = get_global_id(0);
            if (i == 0) out[0] = x[0];
            else if (i < n) out[i] = x[i] - x[i - 1];
        }""",
        """__kernel void differences(__global const float *x, __global float *out, int n) {
            int i = n - 1 - (int)get_global_id(0);
            if (i < 0) return;
            __global const float *p = x + i;
            float value = *p;
            if (i) value -= p[-1];
            out[i] = value;
        }""",
    ],
    "column_means": [
        """__kernel void column_means(__global const float *x, __global float *out, int M, int N) {
            int j = get_global_id(0);
            if (j < N) {
                float total = 0;
                for (int at = j; at < M * N; at += N) total += x[at];
                out[j] = total * (1.0f / M);
            }
        }""",
        """__kernel void column_means(__global const float *x, __global float *out, int M, int N) {
            if (get_global_id(0) >= N) return;
            x += get_global_id(0);
            float mean = 0.0f;
            for (int i = M - 1; i >= 0; i--) mean += x[i * N] / (float)M;
            out[get_global_id(0)] = mean;
        }""",
    ],
    "by_fours": [
        """__kernel void by_fours(
            __global const float *x, __global const float *y, __global float *out, int n) {
            int i = get_global_id(0);
            if (i < n / 4) vstore4(vload4(i, x) - vload4(i, y), i, out);
        }""",
        """__kernel void by_fours(
            __global const float *x, __global const float *y, __global float *out, int n) {
            int at = get_global_id(0) * 4;
            if (at + 4 > n) return;
            float4 a = vload4(0, x + at), b = vload4(0, y + at);
            vstore4((float4)(a.s0 - b.s0, a.s1 - b.s1, a.s2 - b.s2, a.s3 - b.s3), 0, out + at);
        }""",
    ],
}

EQUIVALENT = {}
