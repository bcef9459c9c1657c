// Each work-item takes one row of shape (8, 37), for out.
// An item makes 3 passes along the row, N0 cells at a step.
// What a later pass needs again, it keeps in a private array.
// Launch with global size (1, 8) and local size (1, 1).
#pragma OPENCL FP_CONTRACT OFF
#define UNROLL _Pragma("unroll")
#define M0 1
#define N0 4
#define N 37
#define SHIFT_N 3
#define PARTIAL_N0 1

__kernel void mean_subtract_square_mean_add_and_4_more(
    __global const float *restrict x,
    __global const float *restrict gain,
    __global const float *restrict bias,
    __global float *restrict out)
{
    // Find this work-item's row. On N, the first tile is partial, and the rest move back.
    const int row = (int)get_global_id(1) * M0;
    const int4 lane = (int4)(0, 1, 2, 3);

    // Read this item's tiles of the row, once for all passes.
    float4 x_kept[N / N0 + 1];
    UNROLL for (int tile = 0; tile < N / N0 + 1; tile++) {
        const int col = max(tile * N0 - SHIFT_N, 0);
        const float4 x_tile = vload4(0, x + row * N + col);
        x_kept[tile] = x_tile;
    }

    // mean along the row: each lane keeps its own.
    float4 row_mean_lanes = 0.0f;
    UNROLL for (int tile = 0; tile < N / N0 + 1; tile++) {
        // Each cell counts once, so one tile of the row has fewer terms.
        const int count = tile == 0 ? PARTIAL_N0 : N0;
        const float4 counted = lane < count ? x_kept[tile] : 0.0f;
        row_mean_lanes += counted;
    }

    // Fold the lanes into one.
    row_mean_lanes.s01 += row_mean_lanes.s23;
    float row_mean = row_mean_lanes.s0 + row_mean_lanes.s1;
    row_mean /= (float)N;

    // mean along the row: each lane keeps its own.
    float4 subtract_kept[N / N0 + 1];
    float4 row_mean_of_square_lanes = 0.0f;
    UNROLL for (int tile = 0; tile < N / N0 + 1; tile++) {
        // subtract(x_kept, row_mean)
        const float4 term = x_kept[tile] - row_mean;

        // square(term)
        const float4 term_square = term * term;
        subtract_kept[tile] = term;

        // Each cell counts once, so one tile of the row has fewer terms.
        const int count = tile == 0 ? PARTIAL_N0 : N0;
        const float4 counted = lane < count ? term_square : 0.0f;
        row_mean_of_square_lanes += counted;
    }

    // Fold the lanes into one.
    row_mean_of_square_lanes.s01 += row_mean_of_square_lanes.s23;
    float row_mean_of_square = row_mean_of_square_lanes.s0 + row_mean_of_square_lanes.s1;
    row_mean_of_square /= (float)N;

    // add(row_mean_of_square, 1e-05)
    const float row_add = row_mean_of_square + 1e-05f;

    // sqrt(row_add)
    const float row_sqrt = sqrt(row_add);

    // Work out the row's results.
    UNROLL for (int tile = 0; tile < N / N0 + 1; tile++) {
        const int col = max(tile * N0 - SHIFT_N, 0);

        // divide(subtract_kept, row_sqrt)
        float4 acc = subtract_kept[tile] / row_sqrt;

        // multiply(acc, gain)
        const float4 gain_tile = vload4(0, gain + col);
        acc *= gain_tile;

        // add(acc, bias)
        const float4 bias_tile = vload4(0, bias + col);
        acc += bias_tile;

        // Store the tile in out.
        if (col == 0) {  // partial columns
            out[row * N + col] = acc.s0;
        } else {  // whole tile
            vstore4(acc, 0, out + row * N + col);
        }
    }
}
