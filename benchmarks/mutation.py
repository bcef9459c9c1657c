"""Make small edits to the text of kernels, and see that check or sweep catches each.

`python -m benchmarks.mutation` exits with 1 if an edit survives that changes a result, or that has
no reason in `HARMLESS`.
"""

import argparse
import random
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import clfuse as cf
from clfuse.analysis.check.run import check
from clfuse.analysis.harness import Harness
from clfuse.analysis.sweep import sweep
from clfuse.core.errors import BuildError, DeviceError, UnsupportedError
from clfuse.lowering.plan import Plan
from clfuse.program import plan_of
from clfuse.runtime import devices

_TIME_LIMIT = 5


def _fused(fn: Callable[..., Any], *shapes: Any, **options: Any) -> Callable[[], cf.Program]:
    return lambda: cf.fuse(fn, *map(cf.Spec, shapes), **{"work_group": (1, 1), **options})


def _product(form: str, **options: Any) -> Callable[[], cf.Program]:
    shapes = (9, 7), (7, 11), 11
    options = {"tile": (2, 4), "k0": 2, "gemm": form, **options}
    return _fused(lambda a, b, bias: cf.relu(a @ b + bias), *shapes, **options)


_IMAGES = (2, 5, 7, 3)
PROGRAMS = {
    "chain": _fused(lambda x, y: np.maximum(x * 2 - y, x), (7, 11), 11, tile=(2, 4)),
    "guarded chain": _fused(lambda x: abs(x) + 3, (5, 7), tile=(2, 2), boundary="guard"),
    "row sum": _fused(lambda x: (x * x).sum(1), (5, 11), tile=(2, 1), k0=4),
    "column mean": _fused(lambda x: x.mean(1), (2, 5, 11), tile=(1, 4), boundary="overlap"),
    "softmax": _fused(cf.softmax, (5, 11), tile=(1, 4), k0=4),
    "running sum": _fused(lambda x: np.cumsum(2 * x, 0), (5, 11), tile=(1, 4)),
    "native": _product("native", boundary="partial_last"),
    "reshaped": _product("reshaped", v0=2, h0=2),
    "packed": _product("packed"),
    "local": _product("local", tile=(2, 2), work_group=(2, 2)),
    "split": _product("split"),
    "dot": _fused(lambda a, b: a @ b.T, (3, 9), (5, 9), gemm="dot", tile=(1, 2), k0=2),
    "conv2d": _fused(
        lambda x, w: cf.conv2d(x, w, padding=1), _IMAGES, (3, 2, 3, 5), tile=(2, 2), k0=2
    ),
    "depthwise": _fused(cf.depthwise_conv2d, _IMAGES, (2, 3, 3, 1), tile=(2, 2)),
    "max pool": _fused(lambda x: cf.max_pool2d(x, 2), _IMAGES, tile=(2, 2)),
    "average pool": _fused(lambda x: cf.avg_pool2d(x, 3, 2, 1), _IMAGES, tile=(2, 2)),
}

# Each kind of edit, as patterns and what takes their place.
EDITS = {
    "index": [
        (r"(?<!int )\b(row|col|k|i|kx|ky|batch)\b(?= [*+] |[\];)])", r"(\1 + 1)"),
        (r"(?<!int )\brow\b", "col"),
        (r"(?<!int )\bcol\b", "row"),
        (r"(?<=\* )N\b", "M"),
        (r"(?<=\* )K\b", "N"),
        (r"get_global_id", "get_local_id"),
    ],
    "bound": [(" < ", " <= "), (" <= ", " < "), (" >= ", " > "), (" == ", " != ")],
    "operator": [
        (r" \+ ", " - "),
        (" - ", " + "),
        (r" \* ", " + "),
        (" / ", " * "),
        (" % ", " / "),
        (r" \+= (?!K0)", " = "),
        (" && ", " || "),
        (r" \|\| ", " && "),
        (r"\bmax\(", "min("),
    ],
    "constant": [(r"(?<![\w.])\d+(?=\.\d+f|\b)", lambda found: str(int(found[0]) + 1))],
    "dropped statement": [(r"^ +(?!const |float|int |uint|__local|for |if \(.*\{).*;$", ";")],
}


class Mutant(NamedTuple):
    program: str
    kernel: int
    kind: str
    line: int  # from 0
    before: str
    after: str

    def __str__(self) -> str:
        return f"{self.program}, kernel {self.kernel}:\n  - {self.before}\n  + {self.after}"

    def applied_to(self, program: cf.Program) -> cf.Program:
        lines = program.kernels[self.kernel].source.splitlines()
        lines[self.line] = self.after
        return program.with_source("\n".join(lines), self.kernel, time_limit=_TIME_LIMIT)


# Why an edit that survives is harmless: patterns for the line as it was, and as it became.
HARMLESS = {
    "The index has the same value wherever that branch runs": [
        (r"\bout\b.*\(row \+ i\)", r"\(col \+ i\)|\) \* M \+|out - |[-+] row\)|N - col"),
        (r"\(row \+ i\)", r"\(row - i\)"),
        (r"vstore3.*out \+ k \* N \+ col", r"N - col|N \+ row"),
    ],
    "The bound moves past no value that its variable takes": [
        (r"if \(col( \+ \w+)? (<|>=) N\)", r"<= N\)|> N\)|\(col \+ 1\)"),
        (r"k( \+ a_k)? < K", r"<= K"),
    ],
    "The first tile stores more cells, with the values that its neighbour stores there": [
        (r"i < PARTIAL_M0;", r"i <= PARTIAL_M0;"),
        (r"if \(.*col == 0\)", r"col == 1|\(row == 0\)"),
    ],
    "It changes only lanes past the edge, which are never stored": [
        (r"_tile(\[i\])? = 0\.0f;", r"^;$|1\.0f|i = 1;"),
    ],
    "It loads from the next row of the same buffer, into lanes that are never stored": [
        (r"b_global_col( \+ \d)? < N", r"<= N"),
        (r"group_col_end =", r"get_group_id\(1\)"),
    ],
    "It changes only the sign of a zero": [(r"< 0\.0f \? 0\.0f", r"<= 0\.0f")],
    "More work-groups take the path that tests for the edge": [
        (r"group_(row|col)_end =", r"GROUP_[MN] \+ 1\)"),
    ],
    "The launch has one work-group on that axis, and the text is for that size alone": [
        (r"get_global_id", r"get_local_id"),
        (r"row = \(int\)get_global_id\(1\);", r"get_global_id\(2\)"),
    ],
    "A private array grows": [(r"_kept\[N / N0", r"_kept\[N \* N0")],
}


def reason_for(mutant: Mutant) -> str | None:
    for reason, patterns in HARMLESS.items():
        if any(re.search(a, mutant.before) and re.search(b, mutant.after) for a, b in patterns):
            return reason
    return None


def _edits_of(name: str, program: cf.Program, kind: str) -> Iterator[Mutant]:
    for number, kernel in enumerate(program.kernels):
        lines = kernel.source.splitlines()
        start = len(lines) - lines[::-1].index("{")  # of the kernel's body
        for place in range(start, len(lines)):
            code = lines[place].partition("//")[0].rstrip()
            for pattern, replacement in EDITS[kind]:
                for found in re.finditer(pattern, code):
                    new = replacement(found) if callable(replacement) else found.expand(replacement)
                    after = code[: found.start()] + new + code[found.end() :]
                    yield Mutant(name, number, kind, place, code.strip(), after.strip())


def mutants(programs: dict[str, cf.Program], seed: int) -> Iterator[Mutant]:
    """Every edit, in a seeded order in which the programs and the kinds take turns."""
    pools = {(n, kind): list(_edits_of(n, p, kind)) for kind in EDITS for n, p in programs.items()}
    for key, pool in pools.items():
        random.Random(f"{seed}{key}").shuffle(pool)
    while any(pools.values()):
        yield from (pool.pop() for pool in pools.values() if pool)


def _result(harness: Harness, plan: Plan, draw: Callable[[Any, Any], Any]) -> Any:
    rng = np.random.default_rng(1)
    arrays = {n: draw(rng, plan.tensors[n].shape).astype(np.float32) for n in plan.parameters}
    return harness.run(plan, arrays, contain=False).outcomes[0].results["out"]


def changes_results(harness: Harness, edited: Plan) -> bool:
    """Compare the two kernels with each other. This uses no reference, bound or sample of check."""
    draws: list[Callable[[Any, Any], Any]] = [
        lambda rng, shape: rng.standard_normal(shape),
        lambda rng, shape: rng.integers(-2, 3, shape),  # ties and zeros
        lambda rng, shape: -rng.uniform(1, 9, shape),
        lambda rng, shape: rng.standard_normal(shape) * 10.0 ** rng.integers(-6, 7, shape),
    ]
    for draw in draws:
        before, after = (_result(harness, plan, draw) for plan in (edited.unedited, edited))
        if not np.array_equal(before, after, equal_nan=True):
            return True
    return False


def fate_of(harness: Harness, program: cf.Program, mutant: Mutant) -> str:
    """What caught it, or else "missed", "harmless" or "unexplained"; or "no kernel"."""
    plan = plan_of(mutant.applied_to(program))
    outcome = check(harness, plan, None).outcome
    if outcome == "failed":
        try:
            _result(harness, plan, lambda rng, shape: np.ones(shape))
        except BuildError:
            return "no kernel"
        except DeviceError:
            pass
    if outcome in ("wrong", "failed"):
        return "check"
    try:
        if sweep(harness, plan, lambda share, words: None).smallest_failure:
            return "sweep"
    except UnsupportedError:  # Its sizes are built in.
        pass
    if changes_results(harness, plan):
        return "missed"
    return "harmless" if reason_for(mutant) else "unexplained"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=300, help="of edits that build")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    programs = {name: make() for name, make in PROGRAMS.items()}
    fates: Counter[str] = Counter()
    reasons: Counter[str | None] = Counter()
    with Harness(devices.require(devices.choose(None), was_chosen=False)) as harness:
        for number, mutant in enumerate(mutants(programs, options.seed)):
            fate = fate_of(harness, programs[mutant.program], mutant)
            if fate == "no kernel":
                continue
            fates[fate] += 1
            print(f"{number}: {fate}" + f": {mutant}" * (fate != "check"), flush=True)
            if fate == "harmless":
                reasons[reason_for(mutant)] += 1
            if fates.total() == options.count:
                break
    print(f"{fates.total()} edits:", ", ".join(f"{fate} {n}" for fate, n in fates.most_common()))
    print(*(f"{count:4} {reason}" for reason, count in reasons.most_common()), sep="\n")
    return int(fates["missed"] + fates["unexplained"] > 0)


if __name__ == "__main__":
    sys.exit(main())
