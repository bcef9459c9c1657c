#define TILE_DIM   32
#define BLOCK_ROWS 8

__kernel void transposeNaive(__global float *odata, __global const float *idata,
                             int width, int height)
{
  int x = get_global_id(0);
  int y = get_global_id(1);
  odata[x*height + y] = idata[y*width + x];
}

// With PAD=1, the cells of a column lie in 32 different banks.
#ifdef PAD
__kernel void transposeTiled(__global float *odata, __global const float *idata,
                             int width, int height)
{
  __local float tile[TILE_DIM][TILE_DIM + PAD];
  int tx = get_local_id(0), ty = get_local_id(1);
  int bx = get_group_id(0) * TILE_DIM, by = get_group_id(1) * TILE_DIM;

  for (int j = 0; j < TILE_DIM; j += BLOCK_ROWS)
     tile[ty+j][tx] = idata[(by+ty+j)*width + bx+tx];

  barrier(CLK_LOCAL_MEM_FENCE);

  for (int j = 0; j < TILE_DIM; j += BLOCK_ROWS)
     odata[(bx+ty+j)*height + by+tx] = tile[tx][ty+j];
}
#endif
