// Each work-item computes one M0 x N0 tile of out, of shape (1, 9, 8, 8).
// The tile is M0 pixels by N0 of the result's N channels.
// Launch with global size (2, 2, 9) and local size (1, 1, 1).
#pragma OPENCL FP_CONTRACT OFF
#define UNROLL _Pragma("unroll")
#define M0 4
#define N0 4
#define M 8
#define N 8
#define IN_H 9
#define IN_W 8
#define KH 3
#define KW 3
#define PAD_TOP 1
#define PAD_LEFT 1
#define K0 4
#define K 4

__kernel void conv2d_relu(
    __global const float *restrict image,
    __global const float *restrict weights,
    __global float *restrict out)
{
    // Find this work-item's tile.
    const int row = (int)get_global_id(1) * M0;
    const int col = (int)get_global_id(0) * N0;
    const int batch = (int)get_global_id(2);

    // Find where each pixel's window begins.
    // In the result, batch is y and row is x.
    const int top = batch - PAD_TOP;
    int left[M0];
    UNROLL for (int i = 0; i < M0; i++) left[i] = row + i - PAD_LEFT;

    // conv2d: slide over the KH x KW window, and sum over the K input channels.
    // The input's axes are (image, y, x, k), and the weights' are (ky, kx, k, col).
    float4 acc[M0];
    UNROLL for (int i = 0; i < M0; i++) acc[i] = 0.0f;
    for (int ky = 0; ky < KH; ky++) {
        const int in_y = top + ky;
        for (int kx = 0; kx < KW; kx++) {
            int in_x[M0];
            UNROLL for (int i = 0; i < M0; i++) in_x[i] = left[i] + kx;
            for (int k = 0; k < K; k += K0) {
                float4 image_tile[M0];
                UNROLL for (int i = 0; i < M0; i++) image_tile[i] = 0.0f;
                UNROLL for (int i = 0; i < M0; i++) {
                    if (in_y >= 0 && in_y < IN_H && in_x[i] >= 0 && in_x[i] < IN_W)
                        image_tile[i] = vload4(0, image + in_y * IN_W * K + in_x[i] * K + k);
                }
                float4 weights_tile[K0];
                UNROLL for (int i = 0; i < K0; i++)
                    weights_tile[i] = vload4(0, weights + ky * KW * K * N + kx * K * N + (k + i) * N + col);
                UNROLL for (int i = 0; i < M0; i++) {
                    acc[i] = fma((float4)(image_tile[i].s0), weights_tile[0], acc[i]);
                    acc[i] = fma((float4)(image_tile[i].s1), weights_tile[1], acc[i]);
                    acc[i] = fma((float4)(image_tile[i].s2), weights_tile[2], acc[i]);
                    acc[i] = fma((float4)(image_tile[i].s3), weights_tile[3], acc[i]);
                }
            }
        }
    }

    // relu(acc)
    UNROLL for (int i = 0; i < M0; i++) acc[i] = acc[i] < 0.0f ? 0.0f : acc[i];

    // Store the tile in out.
    UNROLL for (int i = 0; i < M0; i++)
        vstore4(acc[i], 0, out + batch * M * N + (row + i) * N + col);
}
