// C (M x N) = A (M x K) * B (K x N), all row-major.

#ifndef TS
#define TS 8
#endif

__kernel void naive(const int M, const int N, const int K,
                    const __global float* A, const __global float* B, __global float* C) {
    const int col = get_global_id(0);
    const int row = get_global_id(1);
    if (row >= M || col >= N) return;

    float acc = 0.0f;
    for (int k = 0; k < K; k++) {
        acc += A[row*K + k] * B[k*N + col];
    }
    C[row*N + col] = acc;
}

// Any M, N and K: cells past an edge are staged as zeros.
__kernel void tiled(const int M, const int N, const int K,
                    const __global float* A, const __global float* B, __global float* C) {
    const int tx = get_local_id(0), ty = get_local_id(1);
    const int col = TS*get_group_id(0) + tx, row = TS*get_group_id(1) + ty;
    __local float Asub[TS][TS];
    __local float Bsub[TS][TS];

    float acc = 0.0f;
    for (int t = 0; t < K; t += TS) {
        Asub[ty][tx] = (row < M && t + tx < K) ? A[row*K + t + tx] : 0.0f;
        Bsub[ty][tx] = (col < N && t + ty < K) ? B[(t + ty)*N + col] : 0.0f;
        barrier(CLK_LOCAL_MEM_FENCE);  // the tiles are whole

        for (int k = 0; k < TS; k++)
            acc += Asub[ty][k] * Bsub[k][tx];
        barrier(CLK_LOCAL_MEM_FENCE);  // the tiles are free
    }
    if (row < M && col < N) C[row*N + col] = acc;
}
