// Each work-item sums PART_K terms of x @ a for one M0 x N0 tile, and stores them in parts.
// K is cut into PARTS such parts, which lie along the batch, and the next kernel adds them up.
// Launch with global size (256, 1, 32) and local size (256, 1, 1).
#pragma OPENCL FP_CONTRACT OFF
#define M0 1
#define N0 1
#define M 1
#define N 256
#define K 2003
#define PART_K 64

__kernel void partial_sums(
    __global const float *restrict x,
    __global const float *restrict a,
    __global float *restrict parts)
{
    // Find this work-item's tile.
    if ((int)get_global_id(0) * N0 >= N) return;
    const int row = (int)get_global_id(1) * M0;
    const int col = (int)get_global_id(0) * N0;
    const int batch = (int)get_global_id(2);

    // One part of x @ a.
    const int k_start = batch * PART_K;
    const int k_stop = min(k_start + PART_K, K);
    float acc = 0.0f;
    for (int k = k_start; k < k_stop; k++) {
        const float x_tile = x[row + k];
        const float a_tile = a[k * N + col];
        acc = fma(x_tile, a_tile, acc);
    }

    // Store the tile in parts.
    parts[batch * M * N + row * N + col] = acc;
}

#undef M0
#undef N0
#undef M
#undef N
#undef K
#undef PART_K

// Each work-item computes one M0 x N0 tile of out, of shape (256,).
// It adds the PARTS partial sums over K that parts holds.
// SHARERS items in a column of a work-group take turns at one tile's terms, and add up their sums in
// local memory. Only the first of them has that tile as its own, and stores it.
// Launch with global size (256, 8) and local size (16, 8).
#pragma OPENCL FP_CONTRACT OFF
#define M0 1
#define N0 1
#define M 1
#define N 256
#define SHARERS 8
#define PARTS 32
#define GROUP_N 16

__attribute__((reqd_work_group_size(16, 8, 1)))
__kernel void gemm_split(
    __global const float *restrict parts,
    __global float *restrict out)
{
    __local float acc_shared[SHARERS * M0 * GROUP_N * N0];

    // Find the tile that this work-item helps with.
    const int sharer = (int)get_local_id(1);
    const int shared_col = (int)get_global_id(0) * N0;

    // x @ a: add up its parts.
    float acc = 0.0f;
    for (int part = sharer; part < PARTS; part += SHARERS) {
        const float parts_tile = parts[part * N + shared_col];
        acc += parts_tile;
    }

    // Fold the acc of the SHARERS items that share it. In each round the first half of
    // those that are left take in the second half.
    acc_shared[sharer * M0 * GROUP_N * N0 + (int)get_local_id(0) * N0] = acc;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int stride = SHARERS / 2; stride > 0; stride /= 2) {
        if (sharer < stride) {
            const float other = acc_shared[(sharer + stride) * M0 * GROUP_N * N0 + (int)get_local_id(0) * N0];
            acc += other;
            acc_shared[sharer * M0 * GROUP_N * N0 + (int)get_local_id(0) * N0] = acc;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    acc = acc_shared[(int)get_local_id(0) * N0];

    // Find this work-item's tile.
    if ((int)get_global_id(1) * M0 >= M) return;
    const int row = (int)get_global_id(1) * M0;
    const int col = (int)get_global_id(0) * N0;

    // Store the tile in out.
    out[col] = acc;
}
