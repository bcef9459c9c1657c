// Kernels of a first GPU course, to draw.
#ifndef PAD
#define PAD 0
#endif
#ifndef TS
#define TS 8
#endif

__kernel void gemm(int n, __global const float *A, __global const float *B, __global float *C) {
    __local float As[TS][TS], Bs[TS][TS];
    int x = get_local_id(0), y = get_local_id(1);
    int col = get_global_id(0), row = get_global_id(1);
    float sum = 0;
    for (int t = 0; t < n; t += TS) {
        As[y][x] = A[row * n + t + x];
        Bs[y][x] = B[(t + y) * n + col];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < TS; k++) sum += As[y][k] * Bs[k][x];
#ifndef RACY
        barrier(CLK_LOCAL_MEM_FENCE);
#endif
    }
    C[row * n + col] = sum;
}

__kernel void transpose(int n, __global const float *in, __global float *out) {
    __local float tile[32][32 + PAD];
    int x = get_local_id(0), bx = get_group_id(0) * 32, by = get_group_id(1) * 32;
    for (int y = get_local_id(1); y < 32; y += 8) tile[y][x] = in[(by + y) * n + bx + x];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int y = get_local_id(1); y < 32; y += 8) out[(bx + y) * n + by + x] = tile[x][y];
}

__kernel void reduce(__global const float *in, __global float *out, __local float *s) {
    int i = get_local_id(0), n = get_local_size(0);
    s[i] = in[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int d = 1; d < n; d *= 2) {
#ifdef PACKED
        if (2 * d * i < n) s[2 * d * i] += s[2 * d * i + d];
#else
        if (i % (2 * d) == 0) s[i] += s[i + d];
#endif
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (i == 0) out[get_group_id(0)] = s[0];
}

__kernel void scan(__global const float *in, __global float *out, __local float *s) {
    int i = get_local_id(0);
    s[i] = in[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int d = 1; d < get_local_size(0); d *= 2) {
        float sum = s[i] + (i >= d ? s[i - d] : 0);
        barrier(CLK_LOCAL_MEM_FENCE);
        s[i] = sum;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[get_global_id(0)] = s[i];
}

__kernel void blur(int n, __global const float *in, __global float *out) {
    __local float tile[TS + 2][TS + 2];
    int x = get_local_id(0), y = get_local_id(1);
    for (int i = y * TS + x; i < (TS + 2) * (TS + 2); i += TS * TS) {
        int r = get_group_id(1) * TS + i / (TS + 2) - 1, c = get_group_id(0) * TS + i % (TS + 2) - 1;
        tile[i / (TS + 2)][i % (TS + 2)] = r >= 0 && r < n && c >= 0 && c < n ? in[r * n + c] : 0;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(1) * n + get_global_id(0)] =
        tile[y][x + 1] + tile[y + 1][x] + tile[y + 1][x + 2] + tile[y + 2][x + 1];
}

__kernel void histogram(__global const int *in, __global int *bins) {
    bins[in[get_global_id(0)]] += 1;
}

__kernel void cube(__global const float *in, __global float *out) {
    int i = (get_global_id(2) * get_global_size(1) + get_global_id(1)) * get_global_size(0);
    out[i + get_global_id(0)] = in[i + get_global_id(0) + 1];
}
