ANSWERS = {
    "better_downsample": [
        # The even samples go in the first half of part, and the odd ones in the second.
        """__kernel void downsample(int n, int taps, __global const float *x,
                __global const float *h, __global float *y, __local float *part) {
            const int l = get_local_id(0), first = 64 * get_group_id(0), middle = 32 + taps / 2;
            for (int at = l; at < 62 + taps && first + at < 2 * n + taps - 2; at += 32) {
                const float sample = x[first + at];
                if (at % 2) part[middle + at / 2] = sample;
                else part[at / 2] = sample;
            }
            barrier(CLK_LOCAL_MEM_FENCE);
            if (get_global_id(0) < n) {
                float sum = 0;
                for (int j = 0; j < taps; j++) sum += h[j] * part[j % 2 * middle + l + j / 2];
                y[get_global_id(0)] = sum;
            }
        }""",
        # The layout stays. The upper lanes take each pair of taps in the other order.
        """__kernel void downsample(int n, int taps, __global const float *x,
                __global const float *h, __global float *y, __local float *part) {
            const int i = get_global_id(0), l = get_local_id(0), first = 2 * (i - l);
            for (int at = l; at < 2 * GROUP + taps; at += GROUP)
                part[at] = first + at < 2 * n + taps - 2 ? x[first + at] : 0;
            barrier(CLK_LOCAL_MEM_FENCE);
            float sum = 0;
            for (int turn = 0; turn <= taps; turn++) {
                const int j = turn ^ (l / 16);
                if (j < taps) sum = fma(part[2 * l + j], h[j], sum);
            }
            if (i < n) y[i] = sum;
        }""",
    ],
}
