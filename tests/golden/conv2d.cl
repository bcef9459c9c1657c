// Each work-item computes one M0 x N0 tile of out, of shape (1, 9, 8, 8).
#pragma OPENCL FP_CONTRACT OFF
#define UNROLL _Pragma("unroll")
#define M0 4
#define N0 4
#define M 8
#define N 8
#define IN_H 9
#define IN_W 8
#define OUT_H 9
#define K0 4
#define K 4
#define KH 3
#define KW 3

__kernel void conv2d_relu(
    __global const float *restrict image,
    __global const float *restrict weights,
    __global float *restrict out)
{
    // Find this work-item's tile.
    const int row = (int)get_global_id(1) * M0;
    const int col = (int)get_global_id(0) * N0;
    const int batch = (int)get_global_id(2);

    // Each row of the tile is a pixel. Find where its window begins.
    const int top = batch % OUT_H - 1;
    int left[M0];
    UNROLL for (int i = 0; i < M0; i++) left[i] = row + i - 1;

    // conv2d: slide over the 3 x 3 window.
    float4 acc[M0];
    UNROLL for (int i = 0; i < M0; i++) acc[i] = 0.0f;
    for (int ky = 0; ky < KH; ky++) {
        for (int kx = 0; kx < KW; kx++) {
            for (int k = 0; k < K; k += K0) {
                float4 image_tile[M0];
                UNROLL for (int i = 0; i < M0; i++) image_tile[i] = 0.0f;
                UNROLL for (int i = 0; i < M0; i++) {
                    if (top + ky >= 0 && top + ky < IN_H && left[i] + kx >= 0 && left[i] + kx < IN_W)
                        image_tile[i] = vload4(0, image + (top + ky) * IN_W * K + (left[i] + kx) * K + k);
                }
                float4 weights_tile[K0];
                UNROLL for (int i = 0; i < K0; i++)
                    weights_tile[i] = vload4(0, weights + ky * 3 * K * N + kx * K * N + (k + i) * N + col);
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
