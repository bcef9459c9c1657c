"""Run the benchmarks on the default device: `python -m benchmarks [section ...]`."""

import argparse

import psutil

from benchmarks import kernels, matrix, memory, overheads, traces

SECTIONS = {
    "gemm": kernels.products,
    "elementwise": kernels.chains,
    "others": kernels.others,
    "float16": matrix.half_products,
    "8-bit": matrix.quantised_products,
    "attention": matrix.attentions,
    "calls": overheads.calls,
    "tools": overheads.tools,
    "loops": overheads.loops,
    "check": memory.check,
    "traces": traces.traces,
    "tune": kernels.tuning,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; by default all")
    chosen = parser.parse_args().sections or list(SECTIONS)
    if unknown := set(chosen) - SECTIONS.keys():
        parser.error(f"there is no section {', '.join(sorted(unknown))}")
    print(kernels.machine())
    for section in chosen:
        print(f"\n## {section}")
        psutil.cpu_times_percent()
        for line in SECTIONS[section]():
            print(line, flush=True)
        if stolen := getattr(psutil.cpu_times_percent(), "steal", 0):
            print(f"Meanwhile, the host gave {stolen}% of this machine's CPU time to others.")


if __name__ == "__main__":
    main()
