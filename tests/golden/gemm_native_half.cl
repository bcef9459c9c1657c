// Each work-item computes one M0 x N0 tile of out, of shape (37, 53).
// Launch with global size (14, 10) and local size (1, 1).
// With other sizes, set by -D, the global size is (ceil(N / N0), ceil(M / M0)).
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#pragma OPENCL FP_CONTRACT OFF
#define UNROLL _Pragma("unroll")
#define M0 4
#define N0 4
#define K0 4
#define SHIFT_M 3
#define SHIFT_N 3
#define PARTIAL_M0 1
#define PARTIAL_N0 1
#ifndef M
#define M 37
#endif
#ifndef N
#define N 53
#endif
#ifndef K
#define K 21
#endif
#if M % M0 != PARTIAL_M0 || M < M0 || N % N0 != PARTIAL_N0 || N < N0 || K % K0 != 1 || K < K0
#error "This kernel is generated for other leftovers"
#endif

__kernel void gemm_add_relu(
    __global const half *restrict a,
    __global const half *restrict b,
    __global const half *restrict bias,
    __global half *restrict out)
{
    // Find this work-item's tile. On M and N, the first tile is partial, and the rest move back.
    const int row = max((int)get_global_id(1) * M0 - SHIFT_M, 0);
    const int col = max((int)get_global_id(0) * N0 - SHIFT_N, 0);

    // a @ b, K0 terms at a time, then the rest singly.
    half4 acc[M0];
    UNROLL for (int i = 0; i < M0; i++) acc[i] = (half)0.0f;
    for (int k = 0; k < K - K % K0; k += K0) {
        half4 a_tile[M0];
        UNROLL for (int i = 0; i < M0; i++) a_tile[i] = vload4(0, a + (row + i) * K + k);
        half4 b_tile[K0];
        UNROLL for (int i = 0; i < K0; i++) b_tile[i] = vload4(0, b + (k + i) * N + col);
        UNROLL for (int i = 0; i < M0; i++) {
            acc[i] = fma((half4)(a_tile[i].s0), b_tile[0], acc[i]);
            acc[i] = fma((half4)(a_tile[i].s1), b_tile[1], acc[i]);
            acc[i] = fma((half4)(a_tile[i].s2), b_tile[2], acc[i]);
            acc[i] = fma((half4)(a_tile[i].s3), b_tile[3], acc[i]);
        }
    }
    for (int k = K - K % K0; k < K; k++) {
        half a_tile[M0];
        UNROLL for (int i = 0; i < M0; i++) a_tile[i] = a[(row + i) * K + k];
        half4 b_tile = vload4(0, b + k * N + col);
        UNROLL for (int i = 0; i < M0; i++) acc[i] = fma((half4)(a_tile[i]), b_tile, acc[i]);
    }

    // The result of matmul is a float16, as in NumPy.
    float4 matmul_half[M0];
    UNROLL for (int i = 0; i < M0; i++) matmul_half[i] = convert_float4(acc[i]);

    // add(matmul, bias)
    const half4 bias_tile = vload4(0, bias + col);
    float4 acc_2[M0];
    UNROLL for (int i = 0; i < M0; i++) acc_2[i] = matmul_half[i] + convert_float4(bias_tile);

    // The result of add is a float16, as in NumPy.
    UNROLL for (int i = 0; i < M0; i++) acc_2[i] = convert_float4(convert_half4(acc_2[i]));

    // relu(acc_2)
    UNROLL for (int i = 0; i < M0; i++) acc_2[i] = acc_2[i] < 0.0f ? 0.0f : acc_2[i];

    // Store the tile in out.
    if (row == 0 && col == 0) {  // corner
        UNROLL for (int i = 0; i < PARTIAL_M0; i++)
            vstore_half(acc_2[i].s0, 0, out + (row + i) * N + col);
    } else if (row == 0) {  // partial rows
        UNROLL for (int i = 0; i < PARTIAL_M0; i++)
            vstore_half4(acc_2[i], 0, out + (row + i) * N + col);
    } else if (col == 0) {  // partial columns
        UNROLL for (int i = 0; i < M0; i++) vstore_half(acc_2[i].s0, 0, out + (row + i) * N + col);
    } else {  // whole tile
        UNROLL for (int i = 0; i < M0; i++) vstore_half4(acc_2[i], 0, out + (row + i) * N + col);
    }
}
