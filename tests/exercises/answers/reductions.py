"""Other right answers to lesson 12's kernels, and the mutants that change nothing."""

ANSWERS = {
    "group_max": [
        # A cell that is there twice changes no maximum.
        """__kernel void largest(__global const float *x, __global float *out, int n) {
            __local float best[64];
            int l = get_local_id(0);
            best[l] = x[min((int)get_global_id(0), n - 1)];
            barrier(CLK_LOCAL_MEM_FENCE);
            for (int s = 1; s < 64; s <<= 1) {
                int at = 2 * s * l;
                if (at < 64 && best[at + s] > best[at]) best[at] = best[at + s];
                barrier(CLK_LOCAL_MEM_FENCE);
            }
            if (l == 63) out[get_group_id(0)] = best[0];
        }""",
        """__kernel void largest(__global const float *x, __global float *out, int n) {
            __local float cells[64], eighths[8];
            int i = get_global_id(0), l = i % 64;
            float best = -FLT_MAX;
            cells[l] = i < n ? x[i] : best;
            barrier(CLK_LOCAL_MEM_FENCE);
            if (l < 8) {
                for (int j = l; j < 64; j += 8) best = max(best, cells[j]);
                eighths[l] = best;
            }
            barrier(CLK_LOCAL_MEM_FENCE);
            if (l > 0) return;
            for (int j = 1; j < 8; j++) best = max(best, eighths[j]);
            out[i / 64] = best;
        }""",
    ],
    "row_dots": [
        """__kernel void row_dots(__global const float *a, __global const float *v,
                                  __global float *out, int k) {
            __local float part[64];
            size_t l = get_local_id(0), size = get_local_size(0);
            a += get_group_id(0) * k;
            part[l] = 0;
            for (int start = 0; start < k; start += size)
                if (start + l < k) part[l] = fma(a[start + l], v[start + l], part[l]);
            barrier(CLK_LOCAL_MEM_FENCE);
            for (size_t s = size >> 1; s; s >>= 1) {
                if (l < s) part[l] = part[l + s] + part[l];
                barrier(CLK_LOCAL_MEM_FENCE);
            }
            if (!l) out[get_group_id(0)] = *part;
        }""",
        """__kernel void row_dots(__global const float *a, __global const float *v,
                                  __global float *out, int k) {
            __local float part[64];
            int row = get_global_id(0) / 64, l = get_global_id(0) % 64;
            float sum = 0;
            for (int j = k - 1 - l; j >= 0; j -= 64) sum += v[j] * a[row * k + j];
            for (int s = 32; s >= 1; s /= 2) {
                if (s <= l && l < 2 * s) part[l] = sum;
                barrier(CLK_LOCAL_MEM_FENCE);
                if (l < s) sum += part[l + s];
            }
            if (l == 0) out[row] = sum;
        }""",
    ],
    "centre_rows": [
        """__kernel void centre(__global const float *x, __global float *out, int k) {
            __local float part[48];
            int l = get_local_id(0), start = get_group_id(0) * k;
            float sum = 0;
            for (int i = start + l; i < start + k; i += 48) sum += x[i];
            part[l] = sum;
            barrier(CLK_LOCAL_MEM_FENCE);
            for (int left = 48; left > 1; left = (left + 1) / 2) {
                if (l < left / 2) part[l] += part[left - 1 - l];
                barrier(CLK_LOCAL_MEM_FENCE);
            }
            for (int i = start + l; i < start + k; i += 48) out[i] = x[i] - part[0] / k;
        }""",
        """__kernel void centre(__global const float *x, __global float *out, int k) {
            __local float part[48];
            int l = get_local_id(0);
            x += get_group_id(0) * k;
            out += get_group_id(0) * k;
            part[l] = 0;
            for (int j = l; j < k; j += get_local_size(0)) part[l] += x[j];
            for (int s = 24; s >= 3; s /= 2) {
                barrier(CLK_LOCAL_MEM_FENCE);
                if (l < s) part[l] += part[l + s];
            }
            barrier(CLK_LOCAL_MEM_FENCE);
            float mean = (part[0] + part[1] + part[2]) * (1.0f / k);
            for (int j = l; j < k; j += get_local_size(0)) out[j] = x[j] - mean;
        }""",
    ],
}

EQUIVALENT = {
    "centre_rows": {
        "for (int j = l; j < k; j += 47) out[row * k + j] = x[row * k + j] - mean;": (
            "Some cells are stored twice, alike."
        )
    }
}
