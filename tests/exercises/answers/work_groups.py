"""Other right answers to lesson 11's kernels, and the mutants that change nothing."""

ANSWERS = {
    "minus_first": [
        """__kernel void shift(__global const float *x, __global float *out, int n) {
            __local float first;
            size_t i = get_group_id(0) * get_local_size(0) + get_local_id(0);
            float own = i < n ? x[i] : 0;
            if (i % 8 == 0) first = own;
            barrier(CLK_LOCAL_MEM_FENCE);
            if (i >= n) return;
            out[i] = own - first;
        }""",
        """kernel void f(global const float *x, global float *out, int n) {
            local float run[8];
            int start = 8 * get_group_id(0), count = min(8, n - start), l = get_local_id(0);
            event_t copied = async_work_group_copy(run, x + start, count, 0);
            wait_group_events(1, &copied);
            if (l < count) out[start + l] = -run[0] + run[l];
        }""",
    ],
    "shared_halo": [
        """__kernel void window(__global const float *x, __global float *out, int n) {
            __local float part[16];
            int start = 8 * get_group_id(0), l = get_local_id(0);
            for (int j = l; j < 10; j += 8) part[j] = x[min(start + j, n + 1)];
            barrier(CLK_LOCAL_MEM_FENCE);
            float sum = 0;
            for (int j = 0; j < 3; j++) sum += (j + 1) * part[l + j];
            if (start + l < n) out[start + l] = sum;
        }""",
        """__kernel void window(__global const float *x, __global float *out, int n) {
            __local float part[10];
            int i = get_global_id(0), l = get_local_id(0);
            if (l == 0) vstore2(vload2(0, x + i), 0, part);
            if (i < n) part[l + 2] = x[i + 2];
            barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
            if (i < n) out[i] = fma(3.0f, part[l + 2], fma(2.0f, part[l + 1], part[l]));
        }""",
    ],
    "shared_vector": [
        # Two halves, used in turn, need only one barrier a round.
        """__kernel void weigh(__global const float *v, __global const float *b,
                               __global float *out, int n, int k) {
            __local float part[2][8];
            int col = get_global_id(0), l = get_local_id(0);
            float acc = 0;
            for (int round = 0; 8 * round < k; round++) {
                part[round % 2][l] = 8 * round + l < k ? v[8 * round + l] : 0;
                barrier(CLK_LOCAL_MEM_FENCE);
                for (int j = 8 * round; j < min(k, 8 * round + 8); j++)
                    acc += col < n ? part[round % 2][j % 8] * b[j * n + col] : 0;
            }
            if (col < n) out[col] = acc;
        }""",
        """__kernel void weigh(__global const float *v, __global const float *b,
                               __global float *out, int n, int k) {
            __local float weight;
            int col = get_global_id(0);
            float acc = 0;
            for (int j = k - 1; j >= 0; j--) {
                barrier(CLK_LOCAL_MEM_FENCE);
                if (get_local_id(0) == 7) weight = v[j];
                barrier(CLK_LOCAL_MEM_FENCE);
                if (col < n) acc = fma(weight, b[j * n + col], acc);
            }
            if (col < n) out[col] = acc;
        }""",
    ],
    "ragged_product": [
        """__kernel void product(__global const float *a, __global const float *b,
                                 __global float *out, int m, int n, int k) {
            __local float left[16], right[16];
            int x = get_local_id(0), y = get_local_id(1);
            int col = 4 * get_group_id(0) + x, row = 4 * get_group_id(1) + y;
            float sum = 0;
            for (int done = 0; done < k; done += 4) {
                int depth = min(4, k - done);
                barrier(CLK_LOCAL_MEM_FENCE);
                if (row < m && x < depth) left[4 * y + x] = a[row * k + done + x];
                if (col < n && y < depth) right[4 * x + y] = b[(done + y) * n + col];
                barrier(CLK_LOCAL_MEM_FENCE);
                if (row < m && col < n)
                    for (int j = 0; j < depth; j++) sum += left[4 * y + j] * right[4 * x + j];
            }
            if (row >= m || col >= n) return;
            out[row * n + col] = sum;
        }""",
        """float cell(__global const float *x, int row, int col, int rows, int cols) {
            if (row >= rows || col >= cols) return 0;
            return x[row * cols + col];
        }
        __kernel void product(__global const float *a, __global const float *b,
                              __global float *out, int m, int n, int k) {
            __local float as[4][8], bs[8][4];
            int r = get_local_id(1), c = get_local_id(0);
            int row = get_global_id(1), col = get_global_id(0);
            float sum = 0;
            for (int start = 0; start < k; start += 8) {
                for (int h = 0; h < 8; h += 4) {
                    as[r][c + h] = cell(a, row, start + c + h, m, k);
                    bs[r + h][c] = cell(b, start + r + h, col, k, n);
                }
                barrier(CLK_LOCAL_MEM_FENCE);
                for (int j = 7; j >= 0; j--) sum = fma(as[r][j], bs[j][c], sum);
                barrier(CLK_LOCAL_MEM_FENCE);
            }
            if (col < n && row < m) out[col + n * row] = sum;
        }""",
    ],
}

EQUIVALENT = {
    "shared_vector": {
        "for (int start = 0; start <= k; start += 8) {": "A round at k loads and adds nothing."
    },
    "ragged_product": {
        "for (int start = 0; start <= k; start += 4) {": "A round at k adds only zeros."
    },
}
