// Inclusive, after Hillis and Steele, between two buffers that swap.
kernel void hillis_steele(global const int *input, global int *output,
                          local int *ping, local int *pong)
{
    const uint me = get_local_id(0), n = get_local_size(0);
    ping[me] = input[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);

    for (uint reach = 1; reach < n; reach <<= 1) {
        pong[me] = me >= reach ? ping[me] + ping[me - reach] : ping[me];
        barrier(CLK_LOCAL_MEM_FENCE);
        local int *spare = ping;
        ping = pong;
        pong = spare;
    }
    output[get_global_id(0)] = ping[me];
}

// Exclusive, after Blelloch: up the tree and down again, two cells for each work-item.
kernel void blelloch(global const int *input, global int *output, local int *temp, const int n)
{
    int thid = get_local_id(0), offset = 1;
    temp[2*thid]     = input[2*thid];
    temp[2*thid + 1] = input[2*thid + 1];

    for (int d = n >> 1; d > 0; d >>= 1, offset *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (thid < d)
            temp[offset*(2*thid + 2) - 1] += temp[offset*(2*thid + 1) - 1];
    }
    if (thid == 0) temp[n - 1] = 0;

    for (int d = 1; d < n; d *= 2) {
        offset >>= 1;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (thid < d) {
            int ai = offset*(2*thid + 1) - 1, bi = ai + offset;
            int t = temp[ai];
            temp[ai] = temp[bi];
            temp[bi] += t;
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE); /* the last level */
    output[2*thid]     = temp[2*thid];
    output[2*thid + 1] = temp[2*thid + 1];
}
