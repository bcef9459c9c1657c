ANSWERS = {
    "row_stride": [
        """__kernel void brighten(__global const float *x, __global float *out) {
            const int at = get_global_id(1) * N + get_global_id(0);
            out[at] = 2.0f * x[at + at / N * 3] + 1.0f;
        }""",
        """#define STRIDE (N + 3)
        __kernel void brighten(__global const float *from, __global float *to) {
            from += get_global_id(1) * STRIDE;
            to += get_global_id(1) * N;
            to[get_global_id(0)] = 1 + from[get_global_id(0)] * 2;
        }""",
    ],
}
