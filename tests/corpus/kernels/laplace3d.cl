#define U(i, j, k) u[((k) * ny + (j)) * nx + (i)]

// The seven-point Laplacian. The faces of the box keep what they had.
__kernel void laplace(const __global float *u, __global float *lap,
                      const int nx, const int ny, const int nz)
{
   const int i = get_global_id(0), j = get_global_id(1), k = get_global_id(2);

   if (i == 0 || j == 0 || k == 0) return;
   if (i >= nx-1 || j >= ny-1 || k >= nz-1) return;

   lap[&U(i,j,k) - u] = U(i-1,j,k) + U(i+1,j,k)
                      + U(i,j-1,k) + U(i,j+1,k)
                      + U(i,j,k-1) + U(i,j,k+1) - 6.0f*U(i,j,k);
}
