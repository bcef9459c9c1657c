"""The usual slips, each as one edit to a right kernel, with the faults that it must show."""

from dataclasses import dataclass

from corpus.right import RIGHT

LOCAL_RACE, GLOBAL_RACE = "a race in local memory", "a race in global memory"
STRAY_LOAD, STRAY_STORE = "a stray load", "a stray store"
UNSET, DIVERGENT = "a load of unset local memory", "a divergent barrier"
NO_WAIT = "a copy that nothing waited for"  # Only Oclgrind has this kind.

BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"


@dataclass(frozen=True)
class Slip:
    case: str
    old: str
    new: str
    faults: set

    def program(self, **options):
        case = RIGHT[self.case]
        text = case.path.read_text("utf-8")
        assert self.old in text
        return case.program(text.replace(self.old, self.new), **options)


FAULTY = {
    "no guard": Slip("vadd", "if (i < n)", "", {STRAY_LOAD, STRAY_STORE}),
    "off by one": Slip("vadd", "i < n)", "i <= n)", {STRAY_LOAD, STRAY_STORE}),
    "stride of one group": Slip("saxpy", "get_global_size", "get_local_size", {GLOBAL_RACE}),
    "vector past the end": Slip(
        "scale4", "quad < quads", "quad <= quads", {STRAY_LOAD, STRAY_STORE}
    ),
    "one term too many": Slip("gemm naive", "k < K; k++", "k <= K; k++", {STRAY_LOAD}),
    "tiles read too soon": Slip(
        "gemm tiled", BARRIER + "  // the tiles are whole", "", {LOCAL_RACE}
    ),
    "tiles replaced too soon": Slip(
        "gemm tiled", BARRIER + "  // the tiles are free", "", {LOCAL_RACE}
    ),
    "return before a barrier": Slip(
        "gemm tiled",
        "__local float Bsub[TS][TS];",
        "__local float Bsub[TS][TS]; if (row >= M) return;",
        {DIVERGENT},
    ),
    "pointer walks too far": Slip("gemm pointers", "b++, n, k", "++b, n, k", {STRAY_LOAD}),
    "wrong fence": Slip(
        "transpose padded", "CLK_LOCAL_MEM_FENCE", "CLK_GLOBAL_MEM_FENCE", {LOCAL_RACE}
    ),
    "width for height": Slip("transpose naive", "x*height + y", "x*width + y", {STRAY_STORE}),
    "no barrier in the tree": Slip("reduce sequential", "SYNC(); // 3", "", {LOCAL_RACE}),
    "barrier in a branch": Slip(
        "reduce sequential", "}\n        SYNC(); // 3", "SYNC(); }", {DIVERGENT}
    ),
    "tree starts too high": Slip(
        "reduce sequential", "get_local_size(0) / 2", "get_local_size(0)", {STRAY_LOAD}
    ),
    "warp taken for lockstep": Slip(
        "reduce unrolled", "v[tid + s]; SYNC();", "v[tid + s];", {LOCAL_RACE}
    ),
    "groups add to one total": Slip(
        "reduce total", "atomic_add(out, sdata[0])", "*out += sdata[0]", {GLOBAL_RACE}
    ),
    "scan in place": Slip(
        "scan hillis steele", "local int *spare = ping;", "local int *spare = pong;", {LOCAL_RACE}
    ),
    "histogram with no atomics": Slip(
        "histogram global",
        "atomic_inc(&bins[pixels[get_global_id(0)] >> BIN_SHIFT])",
        "bins[pixels[get_global_id(0)] >> BIN_SHIFT]++",
        {GLOBAL_RACE},
    ),
    "bins not cleared": Slip(
        "histogram local", "if (lid < NUM_BINS) localBins[lid] = 0;", "", {UNSET}
    ),
    "bins read while counted": Slip("histogram local", BARRIER + " // counted", "", {LOCAL_RACE}),
    "too few bins": Slip(
        "histogram global", "BIN_SHIFT = 4", "BIN_SHIFT = 3", {STRAY_LOAD, STRAY_STORE}
    ),
    "no halo": Slip("stencil halo", "if (l < 2*R)", "if (0)", {UNSET}),
    "halo past the ends": Slip("stencil halo", "g >= R ? u[g - R] : 0", "u[g - R]", {STRAY_LOAD}),
    "no room for the halo": Slip(
        "stencil halo", "s[WG + 2*R]", "s[WG + R]", {STRAY_LOAD, STRAY_STORE}
    ),
    "top face not left out": Slip("stencil 3d", "k >= nz-1", "k >= nz", {STRAY_LOAD}),
    "cache replaced too soon": Slip(
        "nbody tiles", BARRIER + " // before the next tile", "", {LOCAL_RACE}
    ),
    "columns counted from one": Slip("spmv scalar", "x[cols[jj]]", "x[cols[jj] - 1]", {STRAY_LOAD}),
    "both partners swap": Slip("bitonic step", "ixj > i", "ixj != i", {GLOBAL_RACE}),
    "local fence for global data": Slip("bitonic sort", "CLK_GLOBAL", "CLK_LOCAL", {GLOBAL_RACE}),
    "no wait": Slip("async copy", "wait_group_events(1, &fetched);", "", {LOCAL_RACE}),
    "no wait for its own cell": Slip(
        "async strided",
        "wait_group_events(1, &e);\n"
        "    dst[c * CHUNK + l] = column[l] - (l ? column[l - 1] : 0.0f);",
        "dst[c * CHUNK + l] = column[l];",
        {LOCAL_RACE},
    ),
    "sent too soon": Slip("async copy", BARRIER, "", {LOCAL_RACE}),
    "scratch reused too soon": Slip("softmax", BARRIER + " //tmp gets reused!!", "", {LOCAL_RACE}),
}
# In the last level, each work-item stores the two cells that it then loads. No barrier is needed.
HARMLESS = Slip("scan blelloch", BARRIER + " /* the last level */", "", set())

# Oclgrind finds the same kinds of fault on the same lines, but for these.
OTHER_KINDS = {
    # Its search for unset values is off, as it reports where one is used, and not where it is read.
    "bins not cleared": set(),
    "no halo": set(),
    # It makes a copy at the wait, so with none there is nothing to race with.
    "no wait": {NO_WAIT},
    "no wait for its own cell": {NO_WAIT},
}
OTHER_LINES = {
    "return before a barrier": "We stop at the first barrier that is missed, and it goes on.",
    "both partners swap": "We give one race for each cell, and it gives every pair of lines.",
    "sent too soon": "It has no line for a copy.",
    "warp taken for lockstep": "The simulator's log has only the first line of each race.",
}
