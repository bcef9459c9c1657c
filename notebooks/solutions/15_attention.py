"""Solutions to lesson 15."""

from clfuse.exercises import attempt

# shrink is exp(-ln 3), and the new score's own weight is 1.
print("15.1", attempt("running_sum", 6 / 3 + 1))

# Of 16 rows of blocks, the first visits 1 and the last 16.
print("15.2", attempt("blocks_visited", 16 * 17 // 2))

RUNNING = """
__kernel void softmax(int m, int n, __global const float *x, __global float *y) {
    int row = get_global_id(0);
    if (row >= m) return;
    float row_max = -FLT_MAX, row_sum = 0;
    for (int j = 0; j < n; j++) {
        float score = x[row * n + j];
        float new_max = fmax(row_max, score);
        row_sum = row_sum * exp(row_max - new_max) + exp(score - new_max);
        row_max = new_max;
    }
    for (int j = 0; j < n; j++) y[row * n + j] = exp(x[row * n + j] - row_max) / row_sum;
}
"""
print("15.3", attempt("running_softmax", RUNNING))

# The mask is only the end of the loop: a key that is never visited has no weight.
ATTENTION = """
__kernel void attention(int n, __global const float4 *q, __global const float4 *k,
                        __global const float4 *v, __global float4 *out) {
    int i = get_global_id(0);
    if (i >= n) return;
    float4 query = q[i], acc = 0;
    float row_max = -FLT_MAX, row_sum = 0;
    for (int j = 0; j <= i; j++) {
        float score = dot(query, k[j]) / 2;
        float new_max = fmax(row_max, score);
        float shrink = exp(row_max - new_max), weight = exp(score - new_max);
        row_sum = row_sum * shrink + weight;
        acc = acc * shrink + weight * v[j];
        row_max = new_max;
    }
    out[i] = acc / row_sum;
}
"""
print("15.4", attempt("own_attention", ATTENTION))

# A work-item with no score keeps its first maximum. Were that -INFINITY, merging two such pairs
# would take exp(-INFINITY + INFINITY), which is NaN.
SHARED = """
__kernel void log_sum_exp(int n, __global const float *x, __global float *out) {
    __local float maxima[32], sums[32];
    int row = get_group_id(0), item = get_local_id(0);
    float row_max = -FLT_MAX, row_sum = 0;
    for (int j = item; j < n; j += 32) {
        float score = x[row * n + j];
        float new_max = fmax(row_max, score);
        row_sum = row_sum * exp(row_max - new_max) + exp(score - new_max);
        row_max = new_max;
    }
    maxima[item] = row_max;
    sums[item] = row_sum;
    for (int step = 16; step > 0; step /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < step) {
            float mine = maxima[item], other = maxima[item + step], both = fmax(mine, other);
            sums[item] = sums[item] * exp(mine - both) + sums[item + step] * exp(other - both);
            maxima[item] = both;
        }
    }
    if (item == 0) out[row] = maxima[0] + log(sums[0]);
}
"""
print("15.5", attempt("log_sum_exp", SHARED))
