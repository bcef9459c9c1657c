// One step of a bitonic sort, in place. The host loops over k and j.
__kernel void bitonic_step(__global int *data, const uint j, const uint k)
{
  uint i = get_global_id(0);
  uint ixj = i ^ j;
  if (ixj > i) {
    int lo = min(data[i], data[ixj]), hi = max(data[i], data[ixj]);
    bool up = (i & k) == 0;
    data[i] = up ? lo : hi;
    data[ixj] = up ? hi : lo;
  }
}

void order(__global int *p, __global int *q)
{
  int a = *p, b = *q;
  *p = min(a, b), *q = max(a, b);
}

// The whole sort, by one group, in global memory.
__kernel void bitonic_sort(__global int *data)
{
  uint t = get_local_id(0), n = 2 * get_local_size(0);
  for (uint k = 2; k <= n; k <<= 1)
    for (uint j = k >> 1; j; j >>= 1) {
      uint i = 2 * t - (t & (j - 1));
      if (i & k) order(data + i + j, data + i);
      else       order(data + i, data + i + j);
      barrier(CLK_GLOBAL_MEM_FENCE);
    }
}
