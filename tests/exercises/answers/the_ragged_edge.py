ANSWERS = {
    "missing_guard": [
        """__kernel void add_bias(__global float *x, __global float *bias, __global float *out) {
            const int top = get_global_id(1) * 2, left = get_global_id(0) * 4;
            for (int r = top; r < min(top + 2, M); r++)
                for (int c = left; c < min(left + 4, N); c++)
                    out[r * N + c] = bias[c] + x[r * N + c];
        }""",
        # Cells past the edge are clamped, and so stored again with the same bits.
        """__kernel void add_bias(__global float *x, __global float *bias, __global float *out) {
            for (int n = 0; n < 8; n++) {
                const int row = min((int)get_global_id(1) * 2 + n / 4, M - 1);
                const int col = min((int)get_global_id(0) * 4 + n % 4, N - 1);
                out[row * N + col] = x[row * N + col] + bias[col];
            }
        }""",
    ],
}

EQUIVALENT = {
    "missing_guard": dict.fromkeys(
        [
            "for (int i = 0; i <= 2; i++) {",
            "for (int i = 0; i < 3; i++) {",
            "for (int j = 0; j <= 4; j++) {",
            "for (int j = 0; j < 5; j++) {",
        ],
        "The tiles overlap inside the guard, and store the same values.",
    )
}
