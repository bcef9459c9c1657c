"""The `clfuse` command: `doctor` and `lab` for everyone, `handout` and `mark` for teachers."""

import argparse
import contextlib
import os
import signal
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import clfuse as cf
from clfuse.doctor import doctor

_NO_SANDBOX = (
    "This is no security sandbox: students' code runs as you, with your files and your network."
)


def _say_copied(folder: Path, files: Mapping[str, bytes], copied: int) -> None:
    print(f"{folder}: {copied} copied, {len(files) - copied} already there and kept.")


# Each command imports the course for itself: it is slow to load, and doctor needs none of it.
def _hand_out(given: argparse.Namespace) -> int:
    from clfuse.exercises.classroom import assignment, handout

    files = handout.handout_files(assignment.choose(given.lessons, given.own))
    _say_copied(given.folder, files, handout.write_missing(given.folder, files))
    if others := handout.strangers(given.folder, files):
        listed = ", ".join(others[:5]) + (f" and {len(others) - 5} more" if others[5:] else "")
        print(
            f"clfuse: these were there before, and may hold answers or someone's work: {listed}. "
            "Look at them, or use a new folder.",
            file=sys.stderr,
        )
    return 0


def _mark(given: argparse.Namespace) -> int:
    """Succeed if every answer was judged, whatever the marks."""
    from clfuse.exercises.classroom import assignment
    from clfuse.exercises.classroom.marking import mark_class
    from clfuse.exercises.classroom.sheet import as_text

    chosen, unjudged = assignment.choose(given.lessons, given.own), 0
    print(_NO_SANDBOX, flush=True)
    students = mark_class(given.folder, chosen, given.output, given.time_limit, given.jobs)
    with _ending_tidily(), contextlib.closing(students):
        for student, marks in students:
            counts = Counter(mark.status for mark in marks.values())
            solved, unjudged = counts.pop("solved", 0), unjudged + counts["not judged"]
            rest = "".join(f", {count} {status}" for status, count in sorted(counts.items()))
            print(f"{as_text(student)}: {solved} of {len(marks)} solved{rest}", flush=True)
    print(f"The marks are in {given.output}.")
    if unjudged:
        print(
            f"clfuse: {unjudged} not judged, and left blank. Their rows say why.", file=sys.stderr
        )
    return int(unjudged > 0)


@contextlib.contextmanager
def _ending_tidily() -> Iterator[None]:
    """Take a kill or a closed terminal as Ctrl-C, unless it is being ignored, as under nohup."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    numbers = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _lab(given: argparse.Namespace, options: Sequence[str]) -> int:
    from clfuse.exercises.classroom import assignment, handout

    if handout.is_handout(given.folder):
        print(f"{given.folder} is a handout, so nothing is added to it.")
    else:
        files = assignment.course_files()
        _say_copied(given.folder, files, handout.write_missing(given.folder, files))
    if not given.copy_only:
        _open_lab(given.folder, options)
    return 0


def _open_lab(folder: Path, options: Sequence[str]) -> None:
    from jupyterlab.labapp import LabApp  # It takes a second to import.

    defaults = [
        f"--ServerApp.root_dir={folder}",
        "--LabApp.default_url=/lab/tree/00_explorer.ipynb",
        "--allow-root",  # Containers often have no other user. The token stays on.
    ]
    argv = [*(each for each in defaults if each not in options), *options]
    LabApp.launch_instance(argv)  # type: ignore[no-untyped-call]


def _path(text: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(text)))


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"give a whole number above 0, not {text!r}")
    return int(text)


def _add_teachers_commands(commands: Any) -> None:
    hand_out = commands.add_parser(
        "handout",
        help="write the notebooks for a class, without their answers",
        description="Write the notebooks with no outputs and no solutions, and with the answer to "
        "each Predict folded away. No file is overwritten.",
    )
    hand_out.add_argument("folder", type=_path)
    mark = commands.add_parser(
        "mark",
        help="run students' notebooks, judge their answers, and write a CSV file",
        description=f"Run copies of students' notebooks, and judge their answers. {_NO_SANDBOX}",
    )
    mark.add_argument("folder", type=_path, help="with a folder or a zip file for each student")
    for command in (hand_out, mark):
        command.add_argument(
            "--lessons", default="all", help="as in 0-4,7, where 0 is the primer; all; or none"
        )
        command.add_argument(
            "--own",
            type=_path,
            nargs="+",
            action="extend",
            default=[],
            metavar="FILE",
            help="your notebooks, the Python files that define their exercises, and any data",
        )
    mark.add_argument("-o", "--output", type=_path, default="marks.csv", help="default: marks.csv")
    mark.add_argument(
        "--time-limit",
        type=_positive,
        default=120,
        metavar="SECONDS",
        help="for each cell, and for judging each answer; default: 120",
    )
    mark.add_argument("--jobs", type=_positive, default=1, help="students at a time; default: 1")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="clfuse", description=cf.__doc__)
    parser.add_argument("--version", action="version", version=f"clfuse {version('clfuse')}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("doctor", help="list the OpenCL devices, and try a small kernel on each")
    lab = commands.add_parser(
        "lab",
        help="copy the notebooks to a folder, and open them in JupyterLab",
        description="Copy the notebooks, never over a file of yours, and open them in JupyterLab.",
        epilog="Options after -- go to JupyterLab, as in: clfuse lab -- --no-browser --port=8899",
    )
    lab.add_argument(
        "folder", type=_path, nargs="?", default="clfuse-notebooks", help="default: %(default)s"
    )
    lab.add_argument("--copy-only", action="store_true", help="do not start JupyterLab")
    _add_teachers_commands(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    end = words.index("--") if "--" in words else len(words)
    given = _parser().parse_args(words[:end])
    try:
        if given.command == "doctor":
            return doctor()
        if given.command == "lab":
            return _lab(given, words[end + 1 :])
        return _hand_out(given) if given.command == "handout" else _mark(given)
    except cf.ClfuseError as error:
        print(f"clfuse: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
