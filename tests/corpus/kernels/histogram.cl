#pragma OPENCL EXTENSION cl_khr_local_int32_base_atomics : enable

enum { NUM_BINS = 16, BIN_SHIFT = 4 };

__kernel void HistogramGlobal(__global const uchar* pixels, volatile __global uint* bins)
{
    atomic_inc(&bins[pixels[get_global_id(0)] >> BIN_SHIFT]);
}

__kernel void HistogramLocal(__global const uchar4* pixels, __global uint* bins)
{
    __local uint localBins[NUM_BINS];
    const int lid = get_local_id(0);

    if (lid < NUM_BINS) localBins[lid] = 0;
    barrier(CLK_LOCAL_MEM_FENCE); // cleared

    const uchar4 p = pixels[get_global_id(0)] >> (uchar4)(BIN_SHIFT);
    atomic_inc(localBins + p.x);
    atomic_inc(localBins + p.y);
    atomic_inc(localBins + p.z);
    atomic_inc(localBins + p.w);
    barrier(CLK_LOCAL_MEM_FENCE); // counted

    if (lid < NUM_BINS) atomic_add(bins + lid, localBins[lid]);
}
