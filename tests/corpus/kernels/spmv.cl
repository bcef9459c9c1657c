typedef int index_t;
typedef __global const index_t *indices_t;

// Compressed rows: a work-item for each row.
__kernel void csr_scalar(indices_t row_ptr, indices_t cols, __global const float *vals,
                         __global const float *x, __global float *y) {
  const index_t row = get_global_id(0);
  const index_t stop = row_ptr[row + 1];
  float dot = 0.f;
  for (index_t jj = row_ptr[row]; jj < stop; ++jj) dot += vals[jj] * x[cols[jj]];
  y[row] = dot;
}

// A group of four for each row.
__kernel void csr_vector(indices_t row_ptr, indices_t cols, __global const float *vals,
                         __global const float *x, __global float *y) {
  __local float partial[4];
  __local index_t first, last;
  const index_t row = get_group_id(0), lane = get_local_id(0);
  switch (lane) {
    case 0: first = row_ptr[row]; break;
    case 1: last = row_ptr[row + 1]; break;
    default: break;
  }
  barrier(CLK_LOCAL_MEM_FENCE);  // the row's ends

  float dot = 0.f;
  for (index_t jj = first + lane, end = last; jj < end; jj += 4) dot += vals[jj] * x[cols[jj]];
  partial[lane] = dot;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (lane == 0) y[row] = partial[0] + partial[1] + partial[2] + partial[3];
}
