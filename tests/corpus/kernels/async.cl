#define CHUNK 32

// Reverses each chunk, which comes and goes by DMA.
__kernel void reverse_chunks(__global const float *src, __global float *dst)
{
    __local float inbox[CHUNK], outbox[CHUNK];
    const size_t base = get_group_id(0) * CHUNK, l = get_local_id(0);

    event_t fetched = async_work_group_copy(inbox, src + base, CHUNK, 0);
    wait_group_events(1, &fetched);

    outbox[l] = inbox[CHUNK - 1 - l];
    barrier(CLK_LOCAL_MEM_FENCE);

    event_t sent = async_work_group_copy(dst + base, outbox, CHUNK, 0);
    wait_group_events(1, &sent);
}

// A group gathers one column, and writes its differences as a row.
__kernel void column_steps(__global const float *src, __global float *dst, int width)
{
    __local float column[CHUNK];
    const size_t c = get_group_id(0), l = get_local_id(0);

    event_t e = async_work_group_strided_copy(column, src + c, CHUNK, width, 0);
    wait_group_events(1, &e);
    dst[c * CHUNK + l] = column[l] - (l ? column[l - 1] : 0.0f);
}
