// Each work-item computes one M0 x N0 tile of out (window_mean), of shape (2, 5, 6, 8).
// The tile is M0 pixels by N0 of the result's N channels.
// Launch with global size (2, 6, 10) and local size (2, 6, 1).
#pragma OPENCL FP_CONTRACT OFF
#define M0 1
#define N0 4
#define M 6
#define N 8
#define IN_H 9
#define IN_W 11
#define KH 3
#define KW 3
#define OUT_H 5
#define STRIDE_H 2
#define PAD_TOP 1
#define STRIDE_W 2
#define PAD_LEFT 1

__kernel void avg_pool2d_kernel(
    __global const float *restrict image,
    __global float *restrict out)
{
    // Find this work-item's tile.
    const int row = (int)get_global_id(1) * M0;
    const int col = (int)get_global_id(0) * N0;
    const int batch = (int)get_global_id(2);

    // Find where each pixel's window begins.
    // In the result, batch counts (image, y) and row is x.
    const int image_number = batch / OUT_H;
    const int top = batch % OUT_H * STRIDE_H - PAD_TOP;
    const int left = row * STRIDE_W - PAD_LEFT;

    // avg_pool2d: slide over the KH x KW window. The input's axes are (image, y, x, channel).
    float4 window_mean = 0.0f;
    for (int ky = 0; ky < KH; ky++) {
        const int in_y = top + ky;
        for (int kx = 0; kx < KW; kx++) {
            const int in_x = left + kx;
            float4 image_tile = 0.0f;
            if (in_y >= 0 && in_y < IN_H && in_x >= 0 && in_x < IN_W)
                image_tile = vload4(0, image + image_number * IN_H * IN_W * N + in_y * IN_W * N + in_x * N + col);
            window_mean += image_tile;
        }
    }

    // The padding does not count towards the average.
    const int rows_inside = min(top + KH, IN_H) - max(top, 0);
    const int cols_inside = min(left + KW, IN_W) - max(left, 0);
    window_mean /= (float)(rows_inside * cols_inside);

    // Store the tile in out.
    vstore4(window_mean, 0, out + batch * M * N + row * N + col);
}
