// Each work-item computes one M0 x N0 tile of out, of shape (2, 22, 8).
// Launch with global size (1, 6, 2) and local size (1, 1, 1).
#pragma OPENCL FP_CONTRACT OFF
#define UNROLL _Pragma("unroll")
#define M0 4
#define N0 8
#define M 22
#define N 8
#define KEYS 22
#define K0 4
#define K 8
#define PARTIAL_M0 2

__kernel void attention(
    __global const float *restrict q,
    __global const float *restrict k,
    __global const float *restrict v,
    __global float *restrict out)
{
    // Find this work-item's tile. On M, the last tile is partial.
    const int row = (int)get_global_id(1) * M0;
    const int col = (int)get_global_id(0) * N0;
    const int batch = (int)get_global_id(2);

    // Attention, with a running softmax.
    float row_max[M0];
    UNROLL for (int i = 0; i < M0; i++) row_max[i] = -3.4028235e+38f;
    float row_sum[M0];
    UNROLL for (int i = 0; i < M0; i++) row_sum[i] = 0.0f;
    float8 acc[M0];
    UNROLL for (int i = 0; i < M0; i++) acc[i] = 0.0f;

    // A query sees no later key, so the keys past the last of these queries are skipped.
    const int key_stop = min(row + M0, KEYS);
    for (int key = 0; key < key_stop; key++) {
        // The key's score for each query: their dot product, scaled.
        float4 lanes[M0];
        UNROLL for (int i = 0; i < M0; i++) lanes[i] = 0.0f;
        for (int d = 0; d < K; d += K0) {
            float4 q_part[M0];
            if (row + M0 >= M) {  // partial rows
                UNROLL for (int i = 0; i < M0; i++) q_part[i] = 0.0f;
                UNROLL for (int i = 0; i < PARTIAL_M0; i++)
                    q_part[i] = vload4(0, q + batch * M * K + (row + i) * K + d);
            } else {  // whole tile
                UNROLL for (int i = 0; i < M0; i++)
                    q_part[i] = vload4(0, q + batch * M * K + (row + i) * K + d);
            }
            const float4 k_part = vload4(0, k + batch * KEYS * K + key * K + d);
            UNROLL for (int i = 0; i < M0; i++) lanes[i] = fma(q_part[i], k_part, lanes[i]);
        }

        // Fold the lanes into one.
        float2 score_in_2_lanes[M0];
        UNROLL for (int i = 0; i < M0; i++) score_in_2_lanes[i] = lanes[i].s01 + lanes[i].s23;
        float score[M0];
        UNROLL for (int i = 0; i < M0; i++)
            score[i] = score_in_2_lanes[i].s0 + score_in_2_lanes[i].s1;
        UNROLL for (int i = 0; i < M0; i++) score[i] *= 0.35355338f;

        // A query sees no later key.
        bool is_seen[M0];
        UNROLL for (int i = 0; i < M0; i++) is_seen[i] = key <= row + i;
        UNROLL for (int i = 0; i < M0; i++) score[i] = is_seen[i] ? score[i] : -INFINITY;

        // Weights are relative to the highest score yet. If that rises, the sums shrink.
        float new_max[M0];
        UNROLL for (int i = 0; i < M0; i++) new_max[i] = fmax(row_max[i], score[i]);
        float shrink[M0];
        UNROLL for (int i = 0; i < M0; i++) shrink[i] = exp(row_max[i] - new_max[i]);
        float weight[M0];
        UNROLL for (int i = 0; i < M0; i++) weight[i] = exp(score[i] - new_max[i]);
        UNROLL for (int i = 0; i < M0; i++) row_max[i] = new_max[i];
        UNROLL for (int i = 0; i < M0; i++) row_sum[i] = row_sum[i] * shrink[i] + weight[i];
        const float8 value = vload8(0, v + batch * KEYS * N + key * N + col);
        UNROLL for (int i = 0; i < M0; i++)
            acc[i] = is_seen[i] ? acc[i] * shrink[i] + weight[i] * value : acc[i];
    }

    // Make each row's weights add up to 1.
    UNROLL for (int i = 0; i < M0; i++) acc[i] /= row_sum[i];

    // Store the tile in out.
    if (row + M0 >= M) {  // partial rows
        UNROLL for (int i = 0; i < PARTIAL_M0; i++)
            vstore8(acc[i], 0, out + batch * M * N + (row + i) * N + col);
    } else {  // whole tile
        UNROLL for (int i = 0; i < M0; i++)
            vstore8(acc[i], 0, out + batch * M * N + (row + i) * N + col);
    }
}
