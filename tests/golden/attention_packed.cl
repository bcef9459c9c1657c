// Each work-item computes V0 * M0 whole rows of out, of shape (2, 256, 32).
// It takes BLOCK_KEYS keys at a time, with a running softmax.
// Each query has a lane: a column of q_block, weights and results.
// Launch with global size (1, 32, 2) and local size (1, 1, 1).
#pragma OPENCL FP_CONTRACT OFF
#define UNROLL _Pragma("unroll")
#define M0 8
#define N0 8
#define M 256
#define N 32
#define KEYS 256
#define K 32
#define K0 4
#define BLOCK_Q 8
#define BLOCK_KEYS 64
#define SIDE 8
#define V0 1
#define UNZIPS 3
#define TILES_N 4

__attribute__((reqd_work_group_size(1, 1, 1)))
__kernel void attention_packed(
    __global const float *restrict q,
    __global const float *restrict k,
    __global const float *restrict v,
    __global float *restrict out)
{
    __local float q_block[K * BLOCK_Q];
    __local float weights[BLOCK_KEYS * BLOCK_Q];
    __local float results[N * BLOCK_Q];

    // Find this work-item's block of queries: V0 rows of tiles.
    const int first_tile = (int)get_global_id(1) * V0;
    const int first_query = first_tile * M0;
    const int batch = (int)get_global_id(2);

    // Scale the queries, and transpose them into q_block, a square at a time.
    for (int lane = 0; lane < BLOCK_Q; lane += SIDE) {
        for (int d = 0; d < K; d += SIDE) {
            float8 square[SIDE];
            UNROLL for (int i = 0; i < SIDE; i++)
                square[i] = vload8(0, q + batch * M * K + (first_query + lane + i) * K + d);
            float8 scaled[SIDE];
            UNROLL for (int i = 0; i < SIDE; i++) scaled[i] = square[i] * 0.17677669f;

            // Transpose by unzipping: the even cells go to the top half, and the odd ones below.
            // Each round moves one bit of a cell's column number into its row number.
            float8 turned[SIDE];
            UNROLL for (int i = 0; i < SIDE; i++) turned[i] = scaled[i];
            UNROLL for (int unzip = 0; unzip < UNZIPS; unzip++) {
                float8 even[SIDE / 2];
                UNROLL for (int i = 0; i < SIDE / 2; i++)
                    even[i] = (float8)(turned[2 * i].even, turned[2 * i + 1].even);
                float8 odd[SIDE / 2];
                UNROLL for (int i = 0; i < SIDE / 2; i++)
                    odd[i] = (float8)(turned[2 * i].odd, turned[2 * i + 1].odd);
                UNROLL for (int i = 0; i < 4; i++) turned[i] = even[i];
                UNROLL for (int i = 0; i < 4; i++) turned[4 + i] = odd[i];
            }
            UNROLL for (int i = 0; i < SIDE; i++)
                vstore8(turned[i], 0, q_block + (d + i) * BLOCK_Q + lane);
        }
    }

    // Each query's highest score, sum of weights, and sum of weighted values.
    float8 row_max = -3.4028235e+38f;
    float8 row_sum = 0.0f;
    for (int col = 0; col < N; col++) vstore8(row_sum, 0, results + col * BLOCK_Q);

    // A query sees no later key, so the keys past the last of these queries are skipped.
    const int key_stop = min(first_query + V0 * M0, KEYS);
    const int8 lane = (int8)(0, 1, 2, 3, 4, 5, 6, 7);
    const int8 query = first_query + lane;
    for (int first_key = 0; first_key < key_stop; first_key += BLOCK_KEYS) {
        const int count = min(key_stop - first_key, BLOCK_KEYS);
        float8 new_max = row_max;

        // Scores: K0 keys at a time, against all the queries.
        for (int j = 0; j < count; j += K0) {
            float8 score[K0];
            UNROLL for (int i = 0; i < K0; i++) score[i] = 0.0f;
            for (int d = 0; d < K; d++) {
                float k_cell[K0];
                UNROLL for (int i = 0; i < K0; i++)
                    k_cell[i] = k[batch * KEYS * K + (first_key + j + i) * K + d];
                const float8 q_row = vload8(0, q_block + d * BLOCK_Q);
                UNROLL for (int i = 0; i < K0; i++)
                    score[i] = fma((float8)(k_cell[i]), q_row, score[i]);
            }
            if (first_key + j + K0 - 1 > first_query) {
                // On the diagonal, some queries come before these keys.
                UNROLL for (int i = 0; i < K0; i++)
                    score[i] = first_key + j + i <= query ? score[i] : -INFINITY;
            }
            UNROLL for (int i = 0; i < K0; i++) vstore8(score[i], 0, weights + (j + i) * BLOCK_Q);
            UNROLL for (int i = 0; i < K0; i++) new_max = score[i] > new_max ? score[i] : new_max;
        }

        // Weights are relative to the highest score yet. If that rose, the sums shrink.
        const float8 shrink = exp(row_max - new_max);
        row_max = new_max;
        float8 block_sum = 0.0f;
        for (int j = 0; j < count; j++) {
            float8 score = vload8(0, weights + j * BLOCK_Q);
            float8 weight = exp(score - row_max);
            block_sum += weight;
            vstore8(weight, 0, weights + j * BLOCK_Q);
        }
        row_sum = fma(row_sum, shrink, block_sum);

        // Add the weighted values to the results, K0 columns at a time.
        const int seen_by_all = min(max(first_query + 1 - first_key, 0), count);
        for (int col = 0; col < N; col += K0) {
            float8 total[K0];
            UNROLL for (int i = 0; i < K0; i++) total[i] = 0.0f;
            for (int j = 0; j < seen_by_all; j++) {
                float v_cell[K0];
                UNROLL for (int i = 0; i < K0; i++)
                    v_cell[i] = v[batch * KEYS * N + col + i + (first_key + j) * N];
                float8 weight = vload8(0, weights + j * BLOCK_Q);
                UNROLL for (int i = 0; i < K0; i++)
                    total[i] = fma((float8)(v_cell[i]), weight, total[i]);
            }

            // A masked key is left out, since a weight of 0 would not hide a NaN.
            for (int j = seen_by_all; j < count; j++) {
                float v_cell[K0];
                UNROLL for (int i = 0; i < K0; i++)
                    v_cell[i] = v[batch * KEYS * N + col + i + (first_key + j) * N];
                float8 weight = vload8(0, weights + j * BLOCK_Q);
                UNROLL for (int i = 0; i < K0; i++)
                    total[i] = first_key + j <= query ? fma((float8)(v_cell[i]), weight, total[i]) : total[i];
            }
            float8 before[K0];
            UNROLL for (int i = 0; i < K0; i++)
                before[i] = vload8(0, results + (col + i) * BLOCK_Q);
            UNROLL for (int i = 0; i < K0; i++)
                vstore8(fma(before[i], shrink, total[i]), 0, results + (col + i) * BLOCK_Q);
        }
    }

    // Make each query's weights add up to 1.
    for (int col = 0; col < N; col++) {
        float8 total = vload8(0, results + col * BLOCK_Q);
        vstore8(total / row_sum, 0, results + col * BLOCK_Q);
    }

    // Take the block's tiles in turn.
    for (int tile_row = first_tile; tile_row < first_tile + V0; tile_row++) {
        const int row = tile_row * M0;
        for (int tile_col = 0; tile_col < TILES_N; tile_col++) {
            const int col = tile_col * N0;

            // Transpose the tile back, so that each query has a row.
            float8 result[N0];
            UNROLL for (int i = 0; i < N0; i++)
                result[i] = vload8(0, results + (col + i) * BLOCK_Q + row - first_query);

            // Transpose by unzipping: the even cells go to the top half, and the odd ones below.
            // Each round moves one bit of a cell's column number into its row number.
            float8 acc[M0];
            UNROLL for (int i = 0; i < M0; i++) acc[i] = result[i];
            UNROLL for (int unzip = 0; unzip < UNZIPS; unzip++) {
                float8 even[M0 / 2];
                UNROLL for (int i = 0; i < M0 / 2; i++)
                    even[i] = (float8)(acc[2 * i].even, acc[2 * i + 1].even);
                float8 odd[M0 / 2];
                UNROLL for (int i = 0; i < M0 / 2; i++)
                    odd[i] = (float8)(acc[2 * i].odd, acc[2 * i + 1].odd);
                UNROLL for (int i = 0; i < 4; i++) acc[i] = even[i];
                UNROLL for (int i = 0; i < 4; i++) acc[4 + i] = odd[i];
            }

            // Store the tile in out.
            UNROLL for (int i = 0; i < M0; i++)
                vstore8(acc[i], 0, out + batch * M * N + (row + i) * N + col);
        }
    }
}
