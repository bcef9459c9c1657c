/* First steps: one work-item for each element. */

__kernel void vadd(__global const float* a, __global const float* b, __global float* c,
                   const unsigned int n)
{
    int i = get_global_id(0);
    if (i < n)
        c[i] = a[i] + b[i];
}

// A grid-stride loop, so that any launch covers any length.
kernel void saxpy(int n, float alpha, global const float *restrict x, global float *restrict y) {
  for (size_t i = get_global_id(0); i < n; i += get_global_size(0))
    y[i] += alpha * x[i];
}

// The caller passes the length in floats. The last item also takes the tail.
kernel void scale4(global const float *src, global float *dst, float by, uint len) {
  const uint quad = get_global_id(0), quads = len >> 2;
  if (quad < quads) vstore4(vload4(quad, src) * by, quad, dst);
  if (quad == quads - 1)
    for (uint t = len & ~3u; t != len; ++t) dst[t] = src[t] * by;
}

// Halves are only stored: the sum is done in float.
__kernel void add_halves(__global const half *p, __global const half *q, __global half *r)
{
	size_t id = get_global_id(0);
	float4 sum = vload_half4(id, p) + vload_half4(id, q);
	vstore_half4_rte(sum, id, r);
}
