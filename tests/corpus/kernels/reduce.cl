// The ladder of tree reductions. Each group leaves one partial sum.

#define ARGS __global const int *in, __global int *out, __local int *sdata
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE)

// 1. Interleaved: most lanes of each warp are idle.
__kernel void interleaved(ARGS) {
    unsigned tid = get_local_id(0);
    sdata[tid] = in[get_global_id(0)];
    SYNC();
    for (unsigned s = 1; s < get_local_size(0); s *= 2) {
        if (tid % (2 * s) == 0) sdata[tid] += sdata[tid + s];
        SYNC(); // 1
    }
    if (tid == 0) out[get_group_id(0)] = sdata[0];
}

// 2. Strided: the lanes are busy, but meet in the banks.
__kernel void strided(ARGS) {
    unsigned tid = get_local_id(0);
    sdata[tid] = in[get_global_id(0)];
    SYNC();
    for (unsigned s = 1; s < get_local_size(0); s *= 2) {
        unsigned index = 2 * s * tid;
        if (index < get_local_size(0)) sdata[index] += sdata[index + s];
        SYNC(); // 2
    }
    if (tid == 0) out[get_group_id(0)] = sdata[0];
}

// 3. Sequential: neither.
__kernel void sequential(ARGS) {
    unsigned tid = get_local_id(0);
    sdata[tid] = in[get_global_id(0)];
    SYNC();
    for (unsigned s = get_local_size(0) / 2; s > 0; s >>= 1) {
        if (tid < s) {
            sdata[tid] += sdata[tid + s];
        }
        SYNC(); // 3
    }
    if (tid == 0) out[get_group_id(0)] = sdata[0];
}

void tree(__local volatile int *v, unsigned tid) {
#define LEVEL(s) do { if (tid < s) v[tid] += v[tid + s]; SYNC(); } while (0)
    LEVEL(32); LEVEL(16); LEVEL(8);
    LEVEL(4); LEVEL(2); LEVEL(1);
}

// 4. The first sum is done while loading, and the tree is unrolled for groups of 64.
__kernel void unrolled(ARGS) {
    unsigned tid = get_local_id(0), i = get_group_id(0) * 128 + tid;
    sdata[tid] = in[i] + in[i + 64];
    SYNC();
    tree(sdata, tid);
    if (!tid) out[get_group_id(0)] = *sdata;
}

// 5. Any length, and one total.
__kernel void total(ARGS, int n) {
    unsigned tid = get_local_id(0);
    int mine = 0;
    for (int i = get_global_id(0); i < n; i += get_global_size(0)) mine += in[i];
    sdata[tid] = mine;
    SYNC();
    tree(sdata, tid);
    if (!tid) atomic_add(out, sdata[0]);
}
