// Each work-item computes V0 * M0 whole rows of out, of shape (2, 1, 16).
// It takes BLOCK_KEYS keys at a time, with a running softmax.
// Launch with global size (1, 1, 2) and local size (1, 1, 1).
#pragma OPENCL FP_CONTRACT OFF
#define UNROLL _Pragma("unroll")
#define M0 1
#define N0 16
#define M 1
#define N 16
#define KEYS 200
#define K 16
#define K0 4
#define BLOCK_Q 1
#define BLOCK_KEYS 64
#define V0 1
#define FOLDS 2
#define TILES_N 1

__attribute__((reqd_work_group_size(1, 1, 1)))
__kernel void attention_dot(
    __global const float *restrict q,
    __global const float *restrict k,
    __global const float *restrict v,
    __global float *restrict out)
{
    __local float weights[BLOCK_KEYS];
    __local float row_max[BLOCK_Q];
    __local float row_sum[BLOCK_Q];
    __local float results[BLOCK_Q * N];

    // Find this work-item's block of queries: V0 rows of tiles.
    const int first_tile = (int)get_global_id(1) * V0;
    const int first_query = first_tile * M0;
    const int batch = (int)get_global_id(2);

    // Each query's highest score, sum of weights, and weighted values.
    for (int own = 0; own < BLOCK_Q; own++) {
        row_max[own] = -3.4028235e+38f;
        row_sum[own] = 0.0f;
        for (int col = 0; col < N; col += N0) {
            const float16 zeros = 0.0f;
            vstore16(zeros, 0, results + own * N + col);
        }
    }

    // The queries take turns at each block of keys, while it is in the cache.
    for (int first_key = 0; first_key < KEYS; first_key += BLOCK_KEYS) {
        for (int own = 0; own < BLOCK_Q; own++) {
            const int query = first_query + own;
            const int count = min(KEYS - first_key, BLOCK_KEYS);
            const float old_max = row_max[own];

            // Scores, K0 keys at a time. Each has a row of lanes for its dot product.
            float4 highest = old_max;
            for (int j = 0; j < count; j += K0) {
                float4 lanes[K0];
                UNROLL for (int i = 0; i < K0; i++) lanes[i] = 0.0f;
                for (int d = 0; d < K; d += K0) {
                    const float4 q_part = vload4(0, q + batch * M * K + query * K + d);
                    float4 k_part[K0];
                    UNROLL for (int i = 0; i < K0; i++)
                        k_part[i] = vload4(0, k + batch * KEYS * K + (first_key + j + i) * K + d);
                    UNROLL for (int i = 0; i < K0; i++) lanes[i] = fma(q_part, k_part[i], lanes[i]);
                }

                // Add the even lanes to the odd ones, so that two rows fit in one.
                // After the last round, each lane of the first row has the sum of one row.
                UNROLL for (int fold = 0; fold < FOLDS; fold++) {
                    float4 even[K0 / 2];
                    UNROLL for (int i = 0; i < K0 / 2; i++)
                        even[i] = (float4)(lanes[2 * i].even, lanes[2 * i + 1].even);
                    float4 odd[K0 / 2];
                    UNROLL for (int i = 0; i < K0 / 2; i++)
                        odd[i] = (float4)(lanes[2 * i].odd, lanes[2 * i + 1].odd);
                    UNROLL for (int i = 0; i < K0 / 2; i++) lanes[i] = even[i] + odd[i];
                }
                float4 score = lanes[0] * 0.25f;
                vstore4(score, 0, weights + j);
                highest = score > highest ? score : highest;
            }

            // Fold the lanes into one.
            highest.s01 = highest.s01 > highest.s23 ? highest.s01 : highest.s23;
            const float new_max = highest.s0 > highest.s1 ? highest.s0 : highest.s1;

            // Weights are relative to the highest score yet. If that rose, the sums shrink.
            row_max[own] = new_max;
            const float shrink = exp(old_max - new_max);
            float4 sums = 0.0f;
            for (int j = 0; j < count; j += K0) {
                const float4 score = vload4(0, weights + j);
                float4 weight = exp(score - new_max);
                sums += weight;
                vstore4(weight, 0, weights + j);
            }

            // Fold the lanes into one.
            sums.s01 += sums.s23;
            const float block_sum = sums.s0 + sums.s1;
            const float old_sum = row_sum[own];
            row_sum[own] = fma(old_sum, shrink, block_sum);

            // Add the weighted values to the results, N0 columns at a time.
            for (int col = 0; col < N; col += N0) {
                float16 total = 0.0f;
                for (int j = 0; j < count; j++) {
                    const float16 value = vload16(0, v + batch * KEYS * N + (first_key + j) * N + col);
                    const float weight = weights[j];
                    total = fma((float16)(weight), value, total);
                }
                const float16 before = vload16(0, results + own * N + col);
                vstore16(fma(before, (float16)(shrink), total), 0, results + own * N + col);
            }
        }
    }

    // Take the block's tiles in turn.
    for (int tile_row = first_tile; tile_row < first_tile + V0; tile_row++) {
        const int row = tile_row * M0;
        for (int tile_col = 0; tile_col < TILES_N; tile_col++) {
            const int col = tile_col * N0;

            // Make each query's weights add up to 1.
            const int own = row - first_query;
            float16 acc = vload16(0, results + own * N + col);
            const float weight_sum = row_sum[own];
            acc /= weight_sum;

            // Store the tile in out.
            vstore16(acc, 0, out + batch * M * N + row * N + col);
        }
    }
}
