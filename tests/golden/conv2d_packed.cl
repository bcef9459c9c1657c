// Each work-item writes N0 channels of one pixel of image_bordered, of shape (2, 10, 14, 16).
// That is image with its padding written out. batch counts (image, y).
// Launch with global size (1, 14, 20) and local size (1, 14, 1).
#pragma OPENCL FP_CONTRACT OFF
#define M0 1
#define N0 16
#define M 14
#define N 16
#define PADDED_H 10
#define PAD_TOP 1
#define PAD_LEFT 1
#define IN_H 8
#define IN_W 12

__kernel void add_border_image(
    __global const float *restrict image,
    __global float *restrict image_bordered)
{
    // Find this work-item's tile.
    const int row = (int)get_global_id(1) * M0;
    const int col = (int)get_global_id(0) * N0;
    const int batch = (int)get_global_id(2);

    // Copy the pixel's channels. Outside the image they are zero.
    const int image_number = batch / PADDED_H;
    const int in_y = batch % PADDED_H - PAD_TOP;
    const int in_x = row - PAD_LEFT;
    float16 image_tile = 0.0f;
    if (in_y >= 0 && in_y < IN_H && in_x >= 0 && in_x < IN_W)
        image_tile = vload16(0, image + image_number * IN_H * IN_W * N + in_y * IN_W * N + in_x * N + col);
    vstore16(image_tile, 0, image_bordered + batch * M * N + row * N + col);
}

#undef M0
#undef N0
#undef M
#undef N
#undef PADDED_H
#undef PAD_TOP
#undef PAD_LEFT
#undef IN_H
#undef IN_W

// Each work-item computes one M0 x N0 tile of out, of shape (2, 8, 12, 32).
// The tile is M0 pixels by N0 of the result's N channels.
// Launch with global size (4, 32) and local size (1, 4).
#pragma OPENCL FP_CONTRACT OFF
#define UNROLL _Pragma("unroll")
#define M0 6
#define N0 8
#define N 32
#define KH 3
#define KW 3
#define PADDED_H 10
#define PADDED_W 14
#define C 16
#define OUT_H 8
#define OUT_W 12

__kernel void conv2d_relu(
    __global const float *restrict image_bordered,
    __global const float *restrict weights,
    __global float *restrict out)
{
    // Find this work-item's tile.
    const int row = (int)get_global_id(1) * M0;
    const int col = (int)get_global_id(0) * N0;

    // Find where each pixel's window begins. image_bordered is (image, y, x, channel).
    // In the result, row counts (image, y, x).
    int image_number[M0];
    UNROLL for (int i = 0; i < M0; i++) image_number[i] = (row + i) / (OUT_H * OUT_W);
    int top[M0];
    UNROLL for (int i = 0; i < M0; i++) top[i] = (row + i) / OUT_W % OUT_H;
    int left[M0];
    UNROLL for (int i = 0; i < M0; i++) left[i] = (row + i) % OUT_W;
    int start[M0];
    UNROLL for (int i = 0; i < M0; i++)
        start[i] = ((image_number[i] * PADDED_H + top[i]) * PADDED_W + left[i]) * C;

    // conv2d: sum over the KH x KW window and the C input channels.
    // A row of the window is KW * C cells side by side. k counts from the window's start.
    float8 acc[M0];
    UNROLL for (int i = 0; i < M0; i++) acc[i] = 0.0f;
    for (int ky = 0; ky < KH; ky++) {
        const int image_offset = ky * PADDED_W * C;
        const int weights_shift = ky * KW * C - image_offset;
        for (int k = image_offset; k < image_offset + KW * C; k++) {
            const float8 weights_tile = vload8(0, weights + (k + weights_shift) * N + col);
            UNROLL for (int i = 0; i < M0; i++) {
                const float cell = image_bordered[start[i] + k];
                acc[i] = fma((float8)(cell), weights_tile, acc[i]);
            }
        }
    }

    // relu(acc)
    UNROLL for (int i = 0; i < M0; i++) acc[i] = acc[i] < 0.0f ? 0.0f : acc[i];

    // Store the tile in out.
    UNROLL for (int i = 0; i < M0; i++) vstore8(acc[i], 0, out + (row + i) * N + col);
}
