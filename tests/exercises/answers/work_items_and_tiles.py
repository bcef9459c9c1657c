ANSWERS = {
    "swapped_ids": [
        # Other names, and each work-group is one work-item.
        """__kernel void twice(__global const float *in, __global float *result) {
            const size_t at = get_group_id(1) * get_num_groups(0) + get_group_id(0);
            result[at] = fma(in[at], 2, 1);
        }""",
        # A helper needs N as a macro.
        """int place(int row, int col) { return row * N + col; }
        __kernel void brighten(__global const float *x, __global float *out) {
            const int at = place(get_global_id(1), get_global_id(0));
            out[at] = x[at] + x[at] + 1;
        }""",
    ],
}
