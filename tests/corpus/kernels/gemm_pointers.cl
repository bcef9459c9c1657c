/*
 * A product in the manner of old C: no subscripts.
 */
static float
dot_strided(__global const float *p, __global const float *q, int stride, int n)
{
	float s = 0;
	__global const float *end = p + n;

	while (p != end) {
		s += *p++ * *q;
		q += stride;
	}
	return s;
}

__kernel void
mmul(int n, int k, __global const float *a, __global const float *b, __global float *c)
{
	int j = n;

	a += get_global_id(0) * k;
	c += get_global_id(0) * n;
	do
		*c++ = dot_strided(a, b++, n, k);
	while (--j);
}
