#include "blocking.h"

// Each work-item keeps WPT x WPT sums in registers. Sizes are multiples of BLOCK.
__kernel __attribute__((reqd_work_group_size(RTS, RTS, 1)))
void gemm_registers(const int n, const int k, const __global real* restrict a,
                    const __global real* restrict b, __global real* c) {
  const int lx = get_local_id(0), ly = get_local_id(1);
  const int x0 = BLOCK * get_group_id(0), y0 = BLOCK * get_group_id(1);
  __local real alm[BLOCK * BLOCK], blm[BLOCK * BLOCK];
  real acc[WPT][WPT] = {{0}};

  for (int k0 = 0; k0 < k; k0 += BLOCK) {
    for (int id = ly * RTS + lx; id < BLOCK * BLOCK; id += RTS * RTS) {
      alm[id] = AT(a, y0 + id / BLOCK, k0 + id % BLOCK, k);
      blm[id] = AT(b, k0 + id / BLOCK, x0 + id % BLOCK, n);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int kk = 0; kk < BLOCK; ++kk) {
      real breg[WPT];
      #pragma unroll
      for (int w = 0; w < WPT; ++w) breg[w] = AT(blm, kk, lx + w * RTS, BLOCK);
      #pragma unroll
      for (int h = 0; h < WPT; ++h) {
        const real areg = AT(alm, ly + h * RTS, kk, BLOCK);
        for (int w = 0; w < WPT; ++w) acc[h][w] = fma(areg, breg[w], acc[h][w]);
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  for (int h = 0; h < WPT; ++h)
    for (int w = 0; w < WPT; ++w) AT(c, y0 + ly + h * RTS, x0 + lx + w * RTS, n) = acc[h][w];
}
