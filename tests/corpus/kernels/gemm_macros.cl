#include "blocking.h"

#define DECLARE(i, name) real4 name##i = (real4)(0);
#define STEP(i, kk)                                   \
    {                                                 \
        const real lhs_##i = AT(lhs, y + i, kk, K);   \
        sum##i += lhs_##i * rhs_row;                  \
    }
#define STORE(i, name) AT(dst, y + i, x, N / 4) = name##i;

/** M0 rows of four columns for each work-item.
 *
 * @note M0, N and K must be passed at compile time, as in -DM0=2.
 */
__kernel void gemm_mm(__global const real *lhs, __global const real4 *rhs, __global real4 *dst)
{
    const uint x = get_global_id(0);
    const uint y = get_global_id(1) * M0;
    REPEAT(M0, DECLARE, sum)
    for(int i = 0; i < K; ++i)
    {
        const real4 rhs_row = AT(rhs, i, x, N / 4);
        REPEAT(M0, STEP, i)
    }
    REPEAT(M0, STORE, sum)
}
