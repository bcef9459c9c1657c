// SHARERS work-items share one row of shape (8, 37), for out.
// They take its TILES in turn, so that neighbours read neighbouring memory.
// An item makes 2 passes along the row, N0 cells at a step.
// What a later pass needs again, it keeps in a private array.
// Launch with global size (8, 8) and local size (8, 8).
#pragma OPENCL FP_CONTRACT OFF
#define UNROLL _Pragma("unroll")
#define M0 1
#define N0 1
#define N 37
#define SHARERS 8
#define TILES 37
#define STEPS 5
#define GROUP_M 8

__attribute__((reqd_work_group_size(8, 8, 1)))
__kernel void mean_subtract_square_mean(
    __global const float *restrict x,
    __global float *restrict out)
{
    __local float row_mean_shared[GROUP_M * M0 * SHARERS * N0];
    __local float row_mean_of_square_shared[GROUP_M * M0 * SHARERS * N0];

    // Find this work-item's row.
    const int row = (int)get_global_id(1) * M0;
    const int sharer = (int)get_local_id(0);

    // Read this item's tiles of the row, once for all passes.
    float x_kept[STEPS];
    UNROLL for (int step = 0; step < STEPS; step++) {
        const int tile = step * SHARERS + sharer;
        if (tile < TILES) {
            const int col = tile * N0;
            const float x_tile = x[row * N + col];
            x_kept[step] = x_tile;
        }
    }

    // mean along the row.
    float row_mean = 0.0f;
    UNROLL for (int step = 0; step < STEPS; step++) {
        const int tile = step * SHARERS + sharer;
        if (tile < TILES) row_mean += x_kept[step];
    }

    // Fold the row_mean of the SHARERS items that share it. In each round the first half of
    // those that are left take in the second half.
    row_mean_shared[(int)get_local_id(1) * M0 * SHARERS * N0 + sharer * N0] = row_mean;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int stride = SHARERS / 2; stride > 0; stride /= 2) {
        if (sharer < stride) {
            float other = row_mean_shared[(int)get_local_id(1) * M0 * SHARERS * N0 + (sharer + stride) * N0];
            row_mean += other;
            row_mean_shared[(int)get_local_id(1) * M0 * SHARERS * N0 + sharer * N0] = row_mean;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    row_mean = row_mean_shared[(int)get_local_id(1) * M0 * SHARERS * N0];
    row_mean /= (float)N;

    // mean along the row.
    float row_mean_of_square = 0.0f;
    UNROLL for (int step = 0; step < STEPS; step++) {
        const int tile = step * SHARERS + sharer;
        if (tile < TILES) {
            // subtract(x_kept, row_mean)
            float term = x_kept[step] - row_mean;

            // square(term)
            term *= term;
            row_mean_of_square += term;
        }
    }

    // Fold the row_mean_of_square of the SHARERS items that share it. In each round the first half of
    // those that are left take in the second half.
    row_mean_of_square_shared[(int)get_local_id(1) * M0 * SHARERS * N0 + sharer * N0] = row_mean_of_square;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int stride = SHARERS / 2; stride > 0; stride /= 2) {
        if (sharer < stride) {
            float other = row_mean_of_square_shared[(int)get_local_id(1) * M0 * SHARERS * N0 + (sharer + stride) * N0];
            row_mean_of_square += other;
            row_mean_of_square_shared[(int)get_local_id(1) * M0 * SHARERS * N0 + sharer * N0] = row_mean_of_square;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    row_mean_of_square = row_mean_of_square_shared[(int)get_local_id(1) * M0 * SHARERS * N0];
    row_mean_of_square /= (float)N;

    // Store the row's cell of out.
    if (sharer == 0) out[row] = row_mean_of_square;
}
