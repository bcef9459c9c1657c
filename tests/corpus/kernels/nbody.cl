typedef struct { float x, y, z, mass; } Body;
typedef struct { float softening; int count; } Params;

inline float3 pull(float3 from, float4 other, float softening) {
    float3 d = other.xyz - from;
    float r2 = dot(d, d) + softening;
    return d * (other.w / (r2 * sqrt(r2)));
}

kernel void all_pairs(global const Body *bodies, global float *force, const Params params) {
    const Body me = bodies[get_global_id(0)];
    float3 f = 0.0f;
    for (global const Body *b = bodies; b < bodies + params.count; b++)
        f += pull((float3)(me.x, me.y, me.z), (float4)(b->x, b->y, b->z, b->mass), params.softening);
    vstore3(f, get_global_id(0), force);
}

kernel void by_tiles(global const float4 *bodies, global float4 *force, local float4 *cache,
                     float softening) {
    const size_t lid = get_local_id(0), size = get_local_size(0);
    const float3 me = bodies[get_global_id(0)].xyz;
    float3 f = 0.0f;
    for (size_t tile = 0; tile < get_num_groups(0); tile++) {
        cache[lid] = bodies[tile * size + lid];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (size_t j = 0; j < size;) f += pull(me, cache[j++], softening);
        barrier(CLK_LOCAL_MEM_FENCE); // before the next tile
    }
    force[get_global_id(0)].xyz = f;
    force[get_global_id(0)].w = 0.0f;
}
