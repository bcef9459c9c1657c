// Übung 4 — Faltung mit Rand (halo). Außerhalb gilt 0.
#define R 2
#define WG 32

__kernel void smooth(__global const float *u, __constant float *w, __global float *v, int n) {
	__local float s[WG + 2*R];
	int g = get_global_id(0), l = get_local_id(0) + R;

	s[l] = u[g];
	if (l < 2*R) {
		s[l - R] = g >= R ? u[g - R] : 0;
		s[l + WG] = g + WG < n ? u[g + WG] : 0;
	}
	barrier(CLK_LOCAL_MEM_FENCE);

	float r = 0;
	for (int o = -R; o <= R; o++) r += w[o + R] * s[l + o];
	v[g] = r;
}

__constant int2 NACHBARN[4] = {(int2)(-1, 0), (int2)(1, 0), (int2)(0, -1), (int2)(0, 1)};

// Am Rand wird der nächste Wert wiederholt.
__kernel void jacobi(__global const float *u, __global float *v) {
	__local float t[8 + 2][8 + 2];
	int2 size = (int2)(get_global_size(0), get_global_size(1));
	int2 corner = (int2)(get_group_id(0), get_group_id(1)) * 8 - 1;
	int lx = get_local_id(0), ly = get_local_id(1);

	for (int i = ly*8 + lx; i < 100; i += 64) {
		int2 p = clamp(corner + (int2)(i % 10, i / 10), (int2)(0), size - 1);
		t[i / 10][i % 10] = u[p.y*size.x + p.x];
	}
	barrier(CLK_LOCAL_MEM_FENCE);

	float sum = 0;
	for (int k = 0; k < 4; k++) sum += t[ly + 1 + NACHBARN[k].y][lx + 1 + NACHBARN[k].x];
	v[get_global_id(1)*size.x + get_global_id(0)] = 0.25f*sum;
}
