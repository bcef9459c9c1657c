#define TWICE(v) (2 * (v))
#line 1

#line 1
typedef struct { long first, last; } Range;

#line 3
__kernel void shift(__global const float *x, __global float *sums, __local float *mine,
                    const float4 by, const Range range) {
    size_t at = (get_global_id(2) * 2 + get_global_id(1)) * 4 + get_global_id(0);
    size_t l = get_local_id(0);
    mine[l] = x[at];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (at >= range.first && at < range.last) sums[at] += TWICE(mine[3 - l]) * SCALE + by.w;
}