// Each work-item computes one M0 x N0 tile of out, of shape (12, 200, 64).
// A work-group of 8 x 8 items takes BLOCK_M queries, and the keys BLOCK_KEYS at a time.
// For each block an item computes M0 x K0 scores: its own queries, with every GROUP_N-th key.
// It shares their weights with the items beside it, and adds weights @ values to its tile.
// q_block holds the queries throughout, and kv_block a block's keys and then its values.
// An item's query i has the row [i][item_row] of q_block, weight_block and row_parts. That order,
// and the padding of each row to its pitch, keep neighbouring items in different banks.
// Launch with global size (8, 32, 12) and local size (8, 8, 1).
#pragma OPENCL FP_CONTRACT OFF
#define UNROLL _Pragma("unroll")
#define M0 8
#define N0 8
#define BLOCK_M 64
#define M 200
#define N 64
#define BLOCK_KEYS 16
#define KEYS 200
#define DEPTH 64
#define K0 2
#define VECTOR 4
#define GROUP_M 8
#define GROUP_N 8
#define Q_PITCH 68
#define KV_PITCH 68
#define WEIGHT_PITCH 24
#define BLOCKS_M 4
#define BAND 12

__attribute__((reqd_work_group_size(8, 8, 1)))
__kernel void attention_local(
    __global const float *restrict q,
    __global const float *restrict k,
    __global const float *restrict v,
    __global float *restrict out)
{
    __local float q_block[M0 * GROUP_M * Q_PITCH];
    __local float kv_block[BLOCK_KEYS * KV_PITCH];
    __local float weight_block[M0 * GROUP_M * WEIGHT_PITCH];
    __local float row_parts[M0 * GROUP_M * GROUP_N];

    // This item's first query, and column of v.
    const int item_row = (int)get_local_id(1);
    const int item_col = (int)get_local_id(0);

    // Later queries see more keys, so they go first: the short blocks then fill the gaps.
    // That order holds in each band of BAND heads, whose keys and values stay in the cache.
    const int group_number = (int)get_group_id(2) * BLOCKS_M + (int)get_group_id(1);
    const int batch = group_number % BAND;
    const int block_y = BLOCKS_M - 1 - group_number / BAND;
    const int group_query = block_y * GROUP_M * M0;
    const int query = (block_y * GROUP_M + (int)get_local_id(1)) * M0;
    const int v_col = (int)get_global_id(0) * N0;

    // A query sees no later key, so the keys past the last of these queries are skipped.
    const int key_stop = min(group_query + BLOCK_M, KEYS);

    // exp(x) is exp2(x * log2(e)), which a GPU has an instruction for.
    const float scale_log2e = 0.125f * 1.442695f;

    // The items of a row copy their queries. Cells outside q count as zero.
    UNROLL for (int d_turn = 0; d_turn < DEPTH; d_turn += GROUP_N * VECTOR) {
        const int d = d_turn + item_col * VECTOR;
        float4 q_tile[M0];
        UNROLL for (int i = 0; i < M0; i++) q_tile[i] = 0.0f;
        UNROLL for (int i = 0; i < M0; i++) {
            if (query + i < M)
                q_tile[i] = vload4(0, q + batch * M * DEPTH + (query + i) * DEPTH + d);
        }
        UNROLL for (int i = 0; i < M0; i++)
            vstore4(q_tile[i], 0, q_block + i * GROUP_M * Q_PITCH + item_row * Q_PITCH + d);
    }

    // Each query's highest score, this item's part of its weights' sum, and the tile.
    float row_max[M0];
    UNROLL for (int i = 0; i < M0; i++) row_max[i] = -3.4028235e+38f;
    float row_sum[M0];
    UNROLL for (int i = 0; i < M0; i++) row_sum[i] = 0.0f;
    float8 acc[M0];
    UNROLL for (int i = 0; i < M0; i++) acc[i] = 0.0f;
    for (int key_start = 0; key_start < key_stop; key_start += BLOCK_KEYS) {
        // Copy the block's keys: each row of items takes every GROUP_M-th.
        UNROLL for (int d_turn = 0; d_turn < DEPTH; d_turn += GROUP_N * VECTOR) {
            const int d = d_turn + item_col * VECTOR;
            UNROLL for (int key_turn = 0; key_turn < BLOCK_KEYS; key_turn += GROUP_M) {
                const int key = key_turn + item_row;
                float4 k_tile = 0.0f;
                if (key_start + key < KEYS)
                    k_tile = vload4(0, k + batch * KEYS * DEPTH + (key_start + key) * DEPTH + d);
                vstore4(k_tile, 0, kv_block + key * KV_PITCH + d);
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        // scores = queries @ keys.T, VECTOR terms at a time.
        float2 scores[M0];
        UNROLL for (int i = 0; i < M0; i++) scores[i] = 0.0f;
        for (int d = 0; d < DEPTH; d += VECTOR) {
            float4 queries[M0];
            UNROLL for (int i = 0; i < M0; i++)
                queries[i] = vload4(0, q_block + i * GROUP_M * Q_PITCH + item_row * Q_PITCH + d);
            float4 keys[K0];
            UNROLL for (int i = 0; i < K0; i++)
                keys[i] = vload4(0, kv_block + (item_col + i * GROUP_N) * KV_PITCH + d);
            UNROLL for (int i = 0; i < M0; i++) {
                scores[i] = fma((float2)(queries[i].s0), (float2)(keys[0].s0, keys[1].s0), scores[i]);
                scores[i] = fma((float2)(queries[i].s1), (float2)(keys[0].s1, keys[1].s1), scores[i]);
                scores[i] = fma((float2)(queries[i].s2), (float2)(keys[0].s2, keys[1].s2), scores[i]);
                scores[i] = fma((float2)(queries[i].s3), (float2)(keys[0].s3, keys[1].s3), scores[i]);
            }
        }
        UNROLL for (int i = 0; i < M0; i++) scores[i] *= scale_log2e;

        // A key that a query does not see gets a weight of zero.
        if (key_start + BLOCK_KEYS > min(query + 1, KEYS)) {
            const int2 lane = (int2)(0, 1);
            const int2 key = key_start + item_col + lane * GROUP_N;
            UNROLL for (int i = 0; i < M0; i++)
                scores[i] = key <= min(query + i, KEYS - 1) ? scores[i] : -INFINITY;
        }

        // Show this item's highest score for each query to the items beside it.
        UNROLL for (int i = 0; i < M0; i++)
            row_parts[i * GROUP_M * GROUP_N + item_row * GROUP_N + item_col] = fmax(scores[i].s0, scores[i].s1);
        barrier(CLK_LOCAL_MEM_FENCE);

        // The keys are done with, so the values take their place.
        // A row holds the first VECTOR columns of every tile, then the next.
        UNROLL for (int key_turn = 0; key_turn < BLOCK_KEYS; key_turn += GROUP_M) {
            const int key = key_turn + item_row;
            float8 v_tile = 0.0f;
            if (key_start + key < KEYS)
                v_tile = vload8(0, v + batch * KEYS * N + (key_start + key) * N + v_col);
            vstore4(v_tile.s0123, 0, kv_block + key * KV_PITCH + item_col * VECTOR);
            vstore4(v_tile.s4567, 0, kv_block + key * KV_PITCH + (GROUP_N + item_col) * VECTOR);
        }

        // Weights are relative to the highest score yet. If that rises, the sums shrink.
        float new_max[M0];
        UNROLL for (int i = 0; i < M0; i++) new_max[i] = row_max[i];
        UNROLL for (int other = 0; other < GROUP_N; other++) {
            float part[M0];
            UNROLL for (int i = 0; i < M0; i++)
                part[i] = row_parts[i * GROUP_M * GROUP_N + item_row * GROUP_N + other];
            UNROLL for (int i = 0; i < M0; i++) new_max[i] = fmax(new_max[i], part[i]);
        }
        float shrink[M0];
        UNROLL for (int i = 0; i < M0; i++) shrink[i] = exp2(row_max[i] - new_max[i]);
        float2 own_weights[M0];
        UNROLL for (int i = 0; i < M0; i++) own_weights[i] = exp2(scores[i] - new_max[i]);
        UNROLL for (int i = 0; i < M0; i++) row_max[i] = new_max[i];
        UNROLL for (int i = 0; i < M0; i++)
            row_sum[i] = row_sum[i] * shrink[i] + (own_weights[i].s0 + own_weights[i].s1);
        UNROLL for (int i = 0; i < M0; i++) acc[i] *= shrink[i];
        UNROLL for (int i = 0; i < M0; i++) {
            weight_block[i * GROUP_M * WEIGHT_PITCH + item_row * WEIGHT_PITCH + item_col] = own_weights[i].s0;
            weight_block[i * GROUP_M * WEIGHT_PITCH + item_row * WEIGHT_PITCH + item_col + 8] = own_weights[i].s1;
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        // acc += weights @ values
        if (key_start + BLOCK_KEYS <= group_query + 1) {
            for (int key = 0; key < BLOCK_KEYS; key += VECTOR) {
                float4 weights[M0];
                UNROLL for (int i = 0; i < M0; i++)
                    weights[i] = vload4(0, weight_block + i * GROUP_M * WEIGHT_PITCH + item_row * WEIGHT_PITCH + key);
                float8 values[VECTOR];
                UNROLL for (int i = 0; i < VECTOR; i++)
                    values[i].s0123 = vload4(0, kv_block + (key + i) * KV_PITCH + item_col * VECTOR);
                UNROLL for (int i = 0; i < VECTOR; i++)
                    values[i].s4567 = vload4(0, kv_block + (key + i) * KV_PITCH + (GROUP_N + item_col) * VECTOR);
                UNROLL for (int i = 0; i < M0; i++) {
                    acc[i] = fma((float8)(weights[i].s0), values[0], acc[i]);
                    acc[i] = fma((float8)(weights[i].s1), values[1], acc[i]);
                    acc[i] = fma((float8)(weights[i].s2), values[2], acc[i]);
                    acc[i] = fma((float8)(weights[i].s3), values[3], acc[i]);
                }
            }
        } else {
            // On the diagonal, go key by key: a weight of zero would not hide a NaN.
            for (int key = 0; key < BLOCK_KEYS; key++) {
                float weights[M0];
                UNROLL for (int i = 0; i < M0; i++)
                    weights[i] = weight_block[i * GROUP_M * WEIGHT_PITCH + item_row * WEIGHT_PITCH + key];
                float8 values;
                values.s0123 = vload4(0, kv_block + key * KV_PITCH + item_col * VECTOR);
                values.s4567 = vload4(0, kv_block + key * KV_PITCH + (GROUP_N + item_col) * VECTOR);
                UNROLL for (int i = 0; i < M0; i++)
                    acc[i] = key_start + key <= query + i ? fma((float8)(weights[i]), values, acc[i]) : acc[i];
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    // Add up the parts of each sum, and so make each query's weights add up to 1.
    UNROLL for (int i = 0; i < M0; i++)
        row_parts[i * GROUP_M * GROUP_N + item_row * GROUP_N + item_col] = row_sum[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    float total[M0];
    UNROLL for (int i = 0; i < M0; i++) total[i] = 0.0f;
    UNROLL for (int other = 0; other < GROUP_N; other++) {
        float part[M0];
        UNROLL for (int i = 0; i < M0; i++)
            part[i] = row_parts[i * GROUP_M * GROUP_N + item_row * GROUP_N + other];
        UNROLL for (int i = 0; i < M0; i++) total[i] += part[i];
    }
    float share[M0];
    UNROLL for (int i = 0; i < M0; i++) share[i] = 1.0f / total[i];
    UNROLL for (int i = 0; i < M0; i++) acc[i] *= share[i];

    // Find this work-item's tile.
    if ((block_y * GROUP_M + (int)get_local_id(1)) * M0 >= M) return;
    const int row = (block_y * GROUP_M + (int)get_local_id(1)) * M0;
    const int col = (int)get_global_id(0) * N0;

    // Store the tile in out.
    UNROLL for (int i = 0; i < M0; i++)
        vstore8(acc[i], 0, out + batch * M * N + (row + i) * N + col);
}
