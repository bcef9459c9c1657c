ANSWERS = {
    "clamp_edges": [
        """#define X(r, c) x[clamp(r, 0, M - 1) * N + clamp(c, 0, N - 1)]
        __kernel void gradient(__global const float *x, __global float *out) {
            const int r = get_global_id(1), c = get_global_id(0);
            out[r * N + c] = X(r, c + 1) - X(r, c - 1) + X(r + 1, c) - X(r - 1, c);
        }""",
        # The terms are in another order, and so round otherwise.
        """__kernel void gradient(__global const float *x, __global float *out) {
            const int r = get_global_id(1), c = get_global_id(0), at = r * N + c;
            const float down = x[r + 1 < M ? at + N : at] - x[r ? at - N : at];
            const float across = x[at + (c + 1 < N)] - x[at - (c > 0)];
            out[at] = down + across;
        }""",
    ],
}
