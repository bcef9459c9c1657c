// What every recorded kernel begins with. logger.py defines the CL_TRACE_ numbers above it.

// The plain text has had its warnings, and no one wrote what is added here.
#pragma clang diagnostic ignored "-Weverything"

// An event is the number of a copy, which is made at once.
#define event_t uint
// Not static: the address of a local array could then be folded into it, where PoCL, which moves
// local arrays into the kernel's arguments, would miss it.
#define CL_TRACE_CALLED __attribute__((noinline))
#define CL_TRACE_MEMORY(s, memory, address, size) \
    (s->starts[memory] = (size_t)(address), s->sizes[memory] = (size))
#if CL_TRACE_KNOWN > CL_TRACE_RECORDED
#define CL_TRACE_TABLE CL_TRACE_MEMORY
#else
#define CL_TRACE_TABLE(s, memory, address, size)
#endif

typedef uchar __attribute__((may_alias)) cl_trace_word1;
typedef ushort __attribute__((may_alias)) cl_trace_word2;
typedef uint __attribute__((may_alias)) cl_trace_word4;
typedef ulong __attribute__((may_alias)) cl_trace_word8;

// One work-item's share of the local side of a copy that nothing has waited for.
typedef struct {
    __local const uchar *first;
    uint event, site, path, count, step, size, is_store;
    int memory;
} cl_trace_copy;

typedef struct {
    __global int *log;
    __global uchar *values;
    volatile __global uint *cursors;
    size_t starts[CL_TRACE_KNOWN + 1];
    uint sizes[CL_TRACE_KNOWN + 1];
    uint item, local_interval, global_interval, barriers;
    uint max_rows, max_bytes, strays_only, is_full, site_shift;
#if CL_TRACE_COPIES
    uint events;
    cl_trace_copy copies[CL_TRACE_COPIES];
#endif
} cl_trace_state;

static inline uint cl_trace_mix(uint path, uint step) {
    path = (path + step) * 0x9e3779b1u;
    return path ^ (path >> 15);
}

static inline void cl_trace_begin(
    cl_trace_state *s, __global int *log, __global uchar *values, __global uint *cursors
) {
    s->log = log;
    s->values = values;
    s->cursors = cursors;
    size_t plane = get_global_id(2) - get_global_offset(2);
    size_t row = plane * get_global_size(1) + get_global_id(1) - get_global_offset(1);
    s->item = row * get_global_size(0) + get_global_id(0) - get_global_offset(0);
    s->local_interval = s->global_interval = s->barriers = s->is_full = s->site_shift = 0;
    s->max_rows = cursors[CL_TRACE_MAX_ROWS];
    s->max_bytes = cursors[CL_TRACE_MAX_BYTES];
    s->strays_only = cursors[CL_TRACE_STRAYS_ONLY];
    for (int memory = 0; memory < CL_TRACE_KNOWN; memory++) CL_TRACE_MEMORY(s, memory, 0, 0);
#if CL_TRACE_COPIES
    s->events = 0;
    for (int i = 0; i < CL_TRACE_COPIES; i++) s->copies[i].event = 0;
#endif
}

static inline void cl_trace_row(cl_trace_state *s, uint site, uint path, int offset, uint value) {
    uint number = atomic_inc(s->cursors + CL_TRACE_ROWS);
    if (number >= s->max_rows) {
        s->is_full = 1;
        return;
    }
    __global int *row = s->log + (size_t)number * CL_TRACE_ROW_LENGTH;
    row[CL_TRACE_ITEM] = s->item;
    row[CL_TRACE_SITE] = site;
    row[CL_TRACE_OFFSET] = offset;
    row[CL_TRACE_LOCAL_INTERVAL] = s->local_interval;
    row[CL_TRACE_GLOBAL_INTERVAL] = s->global_interval;
    row[CL_TRACE_PATH] = path;
    row[CL_TRACE_VALUE] = value;
}

static inline bool cl_trace_inside(cl_trace_state *s, int memory, size_t address, uint size) {
    size_t offset = address - s->starts[memory], room = s->sizes[memory];
    return offset < room && size <= room - offset;
}

// Of two memories, the one that holds the address, or else the one that it misses by less.
static inline int cl_trace_nearer(cl_trace_state *s, size_t address, int a, int b) {
    size_t to_a = address - s->starts[a], to_b = address - s->starts[b];
    if (to_a < s->sizes[a]) return a;
    if (to_b < s->sizes[b]) return b;
    size_t past_a = to_a - s->sizes[a], past_b = to_b - s->sizes[b];
    return (past_a < -to_a ? past_a : -to_a) <= (past_b < -to_b ? past_b : -to_b) ? a : b;
}

// Log an access, and say whether all of it is inside its memory. Only a store has a value.
// Unless that is volatile, NVIDIA's code for copying it reads out of range.
CL_TRACE_CALLED bool cl_trace_note(
    cl_trace_state *s, uint site, uint path, int memory, size_t address, uint size,
    const volatile uchar *value
) {
    bool is_inside = cl_trace_inside(s, memory, address, size);
    bool strays_only = s->strays_only || site & CL_TRACE_QUIET;
    if ((is_inside && strays_only) || memory >= CL_TRACE_RECORDED) return is_inside;
    site = (site & 0xffff) + (site & CL_TRACE_CALLERS ? s->site_shift : 0);
    uint at = 0;
    if (value) {
        uint padded = (size + 3) & ~3u;
        at = atomic_add(s->cursors + CL_TRACE_BYTES, padded);
        if (at < s->max_bytes && padded <= s->max_bytes - at)
            for (uint i = 0; i < padded; i++) s->values[at + i] = i < size ? value[i] : 0;
    }
    ptrdiff_t offset = address - s->starts[memory];
    offset = offset > INT_MAX ? INT_MAX : offset < INT_MIN ? INT_MIN : offset;
    cl_trace_row(s, site | memory << 16, path, offset, at);
    return is_inside;
}

CL_TRACE_CALLED void cl_trace_overrun(cl_trace_state *s, uint site, uint path, long index) {
    cl_trace_row(s, site, path, clamp(index, (long)INT_MIN, (long)INT_MAX), 0);
}

// An index into a private array or a table. One that is outside it is logged, and becomes 0.
static inline long cl_trace_index(cl_trace_state *s, uint site, uint path, long index, long count) {
    if (0 <= index && index < count) return index;
    cl_trace_overrun(s, site, path, index);
    return 0;
}

#if CL_TRACE_COPIES
// A copy may land at any time before its wait, so it is logged in each interval until then.
static inline void cl_trace_in_flight(cl_trace_state *s, const cl_trace_copy *copy) {
    for (uint i = 0; i < copy->count; i++) {
        __local const uchar *cell = copy->first + i * copy->step;
        if (!cl_trace_inside(s, copy->memory, (size_t)cell, copy->size)) continue;
        uchar value[128];
        for (uint j = 0; j < copy->size; j++) value[j] = cell[j];
        uint path = cl_trace_mix(cl_trace_mix(copy->path, i), s->barriers);
        cl_trace_note(
            s, copy->site, path, copy->memory, (size_t)cell, copy->size, copy->is_store ? value : 0
        );
    }
}

static inline uint cl_trace_await(cl_trace_state *s, int count, const uint *events) {
    for (int i = 0; i < count; i++)
        for (int j = 0; j < CL_TRACE_COPIES; j++)
            if (s->copies[j].event == events[i]) s->copies[j].event = 0;
    return CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE;
}
#endif

// Log a commit of staged copies, or a wait that leaves so many batches pending.
CL_TRACE_CALLED void cl_trace_mark(cl_trace_state *s, uint site, uint path, int pending) {
    if (!s->strays_only) cl_trace_row(s, site, path, pending, 0);
}

// Log a barrier, and return how many the work-item passed before it.
CL_TRACE_CALLED uint cl_trace_barrier(cl_trace_state *s, uint site, uint path, uint flags) {
    if (!s->strays_only) cl_trace_row(s, site, path, 0, 0);
    s->local_interval += (flags & CLK_LOCAL_MEM_FENCE) != 0;
    s->global_interval += (flags & CLK_GLOBAL_MEM_FENCE) != 0;
#if CL_TRACE_COPIES
    for (int i = 0; i < CL_TRACE_COPIES; i++)
        if (s->copies[i].event) cl_trace_in_flight(s, &s->copies[i]);
#endif
    return s->barriers++;
}
