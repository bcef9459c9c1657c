// Each work-item computes one M0 x N0 tile of out, of shape (2, 3).
#pragma OPENCL FP_CONTRACT OFF
#define M0 1
#define N0 2
#define SHIFT_N 1
#define PARTIAL_N0 1
#ifndef M
#define M 2
#endif
#ifndef N
#define N 3
#endif
#if N % N0 != PARTIAL_N0 || N < N0
#error "This kernel is generated for other leftovers"
#endif

__kernel void multiply_add(
    __global const float *restrict x,
    const float scale,
    __global const float *restrict w,
    __global float *restrict out)
{
    // Find this work-item's tile. On N, the first tile is partial, and the rest move back.
    const int row = (int)get_global_id(1) * M0;
    const int col = max((int)get_global_id(0) * N0 - SHIFT_N, 0);

    // multiply(x, scale)
    const float2 x_tile = vload2(0, x + row * N + col);
    float2 acc = x_tile * scale;

    // add(acc, w)
    const float2 w_tile = vload2(0, w + col);
    acc += w_tile;

    // Store the tile in out.
    if (col == 0) {  // partial columns
        out[row * N + col] = acc.s0;
    } else {  // whole tile
        vstore2(acc, 0, out + row * N + col);
    }
}
