ANSWERS = {
    "unsigned_shift": [
        """__kernel void brighten(__global const float *x, __global float *out) {
            const int end = N - 4 * (get_global_size(0) - 1 - get_global_id(0));
            for (int col = end < 4 ? 0 : end - 4; col < end; col++)
                out[get_global_id(1) * N + col] = 2 * x[get_global_id(1) * N + col] + 1;
        }""",
        # The preprocessor needs N as a number.
        """__kernel void brighten(__global const float *x, __global float *out) {
            int at = get_global_id(1) * N + get_global_id(0) * 4;
        #if N % 4
            if (get_global_id(0) == 0) {
                for (int j = 0; j < N % 4; j++) out[at + j] = 2 * x[at + j] + 1;
                return;
            }
            at -= 4 - N % 4;
        #endif
            vstore4(2 * vload4(0, x + at) + 1, 0, out + at);
        }""",
    ],
}
