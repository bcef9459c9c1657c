"""What the corpus asks of a program: its faults, and the results of its text in both forms."""

from dataclasses import replace

from corpus import faulty as f

from clfuse.program import arguments_for, plan_of
from clfuse.runtime.guarded import POISONS, run_guarded
from clfuse.runtime.job import job_inputs, plain_job, text_call
from clfuse.source.recording import record
from clfuse.source.unit import parse

_OCLGRIND = {
    "data race at local": f.LOCAL_RACE,
    "data race at global": f.GLOBAL_RACE,
    "Invalid read": f.STRAY_LOAD,
    "Invalid write": f.STRAY_STORE,
    "exceeds static array size": None,  # It also reports each of these as an invalid access.
    "without waiting for events": f.NO_WAIT,
    "divergence detected (barrier)": f.DIVERGENT,
}


def plain(prog):
    plan = plan_of(prog)
    return plain_job(plan), job_inputs(plan, arguments_for(prog, ()))


def both_results(prog, run):
    """The bytes of each result from the plain text and from the recorded one, as `run` has them."""
    plan, (job, inputs) = plan_of(prog), plain(prog)
    text = plan.main.code
    unit = parse(text.source, text.defines, text.include, plan.target.has_float64)
    call = text_call(plan, plan.main, record(unit, plan.main.name), 2**20)
    first, second = (
        run(run_guarded, each, inputs, POISONS[:1])[0]
        for each in (job, replace(job, calls=(call,)))
    )
    assert second.logs[0].is_whole
    return [{name: x.tobytes() for name, x in each.results.items()} for each in (first, second)]


def traced_faults(trace):
    """For each kind of fault, the lines that take part."""
    found = {}
    for race in trace.races:
        kind = f.LOCAL_RACE if race.space == "local" else f.GLOBAL_RACE
        found.setdefault(kind, set()).update((race.first.line, race.second.line))
    strays = {"load": [f.STRAY_LOAD], "store": [f.STRAY_STORE]}
    for each in trace.violations:
        kinds = {
            "outside": strays.get(each.kind, [f.STRAY_LOAD, f.STRAY_STORE]),
            "unset": [f.UNSET],
            "divergent": [f.DIVERGENT],
        }[each.reason]
        for kind in kinds:
            found.setdefault(kind, set()).add(each.line)
    return found


def simulated_faults(simulator, prog):
    found = {}
    for each in simulator.findings(*plain(prog)):
        kind = next(
            (_OCLGRIND[words] for words in _OCLGRIND if words in each.message), each.message
        )
        found.setdefault(kind, set()).add(each.line)
    return {kind: lines for kind, lines in found.items() if kind}
