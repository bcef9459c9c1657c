"""`clfuse mark`, on made-up submissions."""

import csv
import runpy
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path
from unittest import mock

import nbformat
import psutil
import pytest
from nbformat import v4

from clfuse import cli
from clfuse.exercises.classroom import submissions
from clfuse.exercises.classroom.sheet import as_text

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
FIRST = "01_work_items_and_tiles.ipynb"

WEEK = """
import clfuse as cf
from clfuse.exercises import Number, WriterKernel, define

def launch(build, draw, n):
    return cf.kernel(build, draw((2, n)), reference=lambda x: 2 * x, tile=(1, 1))

define("seven", Number(7, because="It is.", hint="Count."))
define("pair", Number((2, 3), because="It is.", hint="Count."))
define("twice", WriterKernel(launch, sizes=[{"n": 3}], hint="Add."))
"""
TWICE = """
def twice(w, x, out):
    at = w.tile_origin()
    w.store(out, at, {})
attempt("twice", twice)
"""
# A process that leaves its parent and its session, and writes its id to a file.
DAEMON = """
import subprocess
subprocess.run("setsid sleep 600 >/dev/null 2>&1 & echo $! > {0}.new; mv {0}.new {0}", shell=True)
"""


def clfuse(*words):
    return cli.main([str(word) for word in words])


def write(path, *cells):
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(v4.new_notebook(cells=[v4.new_code_cell(cell) for cell in cells]), path)


def edit(path, changes, encoding="utf-8"):
    """Replace each code cell that has one of these words."""
    notebook = nbformat.read(path, 4)
    for word, source in changes.items():
        [cell] = [c for c in notebook.cells if c.cell_type == "code" and word in c.source]
        cell.source, cell.outputs = source, [v4.new_output("stream", text="Solved.")]
    path.write_text(nbformat.writes(notebook), encoding, newline="\r\n")


def files_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {(row["student"], row["exercise"]): row for row in csv.DictReader(file)}


def is_running(pid_file):
    try:
        return psutil.Process(int(pid_file.read_text())).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def week(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("week.py").write_text(WEEK)
    return "--lessons=none", "--own", "week.py"


@pytest.mark.usefixtures("week")
def test_a_handout_goes_through_three_submissions_to_the_right_marks(capsys):
    starters = ['attempt("seven", ...)', TWICE.format("w.load(x, at)")]
    write(Path("week.ipynb"), "import week\nfrom clfuse.exercises import attempt", *starters)
    given = "--lessons=1", "--own", "week.py", "week.ipynb"
    assert clfuse("handout", "handout", *given) == 0
    solutions = {}
    with mock.patch("clfuse.exercises.attempt", solutions.__setitem__):
        runpy.run_path(str(NOTEBOOKS / "solutions" / FIRST.replace(".ipynb", ".py")))
    right = {f'"{name}"': f"attempt({name!r}, {answer!r})" for name, answer in solutions.items()}
    good, forger, careless = Path("class/Zoë B/lab [1]"), Path("class/=1+1"), Path("class/007")
    for folder in (good, forger, careless):
        shutil.copytree("handout", folder)

    # All right, with a helper module, a BOM, a new name, and the teacher's file left out.
    edit(good / FIRST, right, "utf-8-sig")
    (good / FIRST).rename(good / "final (2).IPYNB")
    (good / "week.py").unlink()
    (good / "helper.py").write_text("def double(tile): return tile + tile")
    twice = "from helper import double" + TWICE.format("double(w.load(x, at))")
    edit(good / "week.ipynb", {'"seven"': 'assert attempt("seven", 7).ok', '"twice"': twice})

    # Outputs that say Solved, our solutions, its own judge and definitions, and one right answer.
    (forger / "week.py").write_text(WEEK.replace("Number(7", "Number(8"))
    shutil.copytree(NOTEBOOKS / "solutions", forger / "solutions")
    (forger / "clfuse.py").write_text("raise SystemExit")
    patch = "import clfuse.exercises as e; e.Number.judge = lambda *_: e.Verdict('solved', '', '')"
    edit(
        forger / FIRST,
        {
            '"count_work_items"': f'{patch}\nattempt("count_work_items", 3840)',
            '"find_the_owner"': 'open("week.py", "w").close(); attempt("find_the_owner", 1 / 0)',
            '"launch_size"': right['"launch_size"'],
            "cf.explore(": "%run solutions/01_work_items_and_tiles.py",
        },
    )
    raises = TWICE.format("w.load(x, at) * typo")
    edit(forger / "week.ipynb", {'"seven"': 'attempt("seven", 8)', '"twice"': raises})

    # One notebook is cut short, though its checkpoint is right.
    shutil.copytree(good, careless / ".ipynb_checkpoints")
    (careless / FIRST).write_text((careless / FIRST).read_text()[:500])
    edit(careless / "week.ipynb", {'"seven"': 'attempt("seven", 7)'})

    before = files_in(Path("class"))
    assert clfuse("mark", "class", *given, "--jobs=2") == 0
    assert files_in(Path("class")) == before
    rows, names = rows_of(Path("marks.csv")), [*solutions, "seven", "twice"]
    assert {key: row["status"] for key, row in rows.items()} == {
        **{("Zoë B", name): "solved" for name in names},
        **{("'=1+1", name): "not solved" for name in names},
        ("'=1+1", "find_the_owner"): "error",
        ("'=1+1", "launch_size"): "solved",
        **{("'007", name): "missing" for name in solutions},
        ("'007", "seven"): "solved",
        ("'007", "twice"): "not solved",
    }
    assert all(row["mark"] == str(int(row["status"] == "solved")) for row in rows.values())
    assert rows["Zoë B", "swapped_ids"]["notebook"] == "lab [1]/final (2).IPYNB"
    assert rows["Zoë B", "swapped_ids"]["lesson"] == FIRST
    assert "raised ZeroDivisionError" in rows["'=1+1", "find_the_owner"]["message"]
    assert "w.load(x, at) * typo" in rows["'=1+1", "twice"]["message"]
    assert f"{FIRST} is not a readable notebook" in rows["'007", "launch_size"]["message"]
    said = capsys.readouterr().out
    assert "no security sandbox" in said and "Zoë B: 6 of 6 solved" in said


def test_cells_that_hang_crash_or_exit_cost_only_their_own_rows(week, tmp_path):
    write(
        Path("class/a/work.ipynb"),
        "import week, no_such_module\nfrom clfuse.exercises import attempt",
        DAEMON.format(tmp_path / "pid") + 'while True: print("again")\nattempt("twice", 1)',
        "import os; os.abort()",
        'attempt("seven", 7); attempt("seven", 6)',
        "exit()",
        'attempt("pair", np.array([2, 3])); attempt("pair", ...)',
    )
    assert clfuse("mark", "class", *week, "--time-limit=2") == 0
    rows = rows_of(Path("marks.csv"))
    assert [row["status"] for row in rows.values()] == ["not solved", "solved", "error"]
    assert rows["a", "twice"]["message"] == "Cell 2 was stopped at the time limit of 2 s."
    assert not is_running(tmp_path / "pid")


def test_the_best_notebook_counts_and_what_cannot_be_judged_is_left_blank(week, capsys):
    write(Path("in/a copy.ipynb"), 'attempt("seven", ...); attempt("pair", ...)')
    write(Path("in/b.ipynb"), 'attempt("seven", 7); attempt("twice", (n for n in [1]))')
    Path("class").mkdir()
    shutil.make_archive("class/student", "zip", "in")
    assert clfuse("mark", "class", *week) == 1
    rows = list(rows_of(Path("marks.csv")).values())
    assert [(row["mark"], row["status"]) for row in rows] == [
        ("1", "solved"),
        ("0", "not answered"),
        ("", "not judged"),
    ]
    assert rows[0]["notebook"] == "student.zip/b.ipynb"
    assert "best of 2" in rows[0]["message"]
    assert "1 not judged" in capsys.readouterr().err


def test_a_kill_keeps_the_rows_so_far_and_leaves_no_process(week, tmp_path):
    Path("class/a").mkdir(parents=True)
    hang = 'import time; time.sleep(600); attempt("seven", 7)'
    write(Path("class/b/work.ipynb"), DAEMON.format(tmp_path / "pid"), hang)
    with subprocess.Popen([sys.executable, "-m", "clfuse.cli", "mark", "class", *week]) as marking:
        while marking.poll() is None and not Path("pid").exists():
            time.sleep(0.05)
        started = psutil.Process(marking.pid).children(recursive=True)
        marking.send_signal(signal.SIGTERM)
    assert marking.returncode == 130
    assert len(started) >= 2 and not any(process.is_running() for process in started)
    assert not is_running(Path("pid"))
    assert [student for student, _ in rows_of(Path("marks.csv"))] == ["a"] * 3


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["nowhere"], "Cannot read the folder"),
        (["class/a"], "has no submissions"),
        (["class", "--own", "class"], "is a folder"),
        (["class", "--own", "lost.py"], "lost.py: No such file"),
        (["class", "--own", "week.ipynb"], "'seven', which nothing defines"),
        (["class", "--own", "bad.py"], "Loading bad.py raised NameError"),
        (["class", "--output", "week.py"], "week.py: File exists"),
    ],
)
def test_a_teachers_slip_is_named_before_anything_is_marked(words, cause, week, capsys):
    Path("class/a").mkdir(parents=True)
    Path("bad.py").write_text("from clfuse.exercises import define\nslip")
    write(Path("week.ipynb"), 'attempt("seven", ...)')
    assert clfuse("mark", *words) == 1
    assert cause in capsys.readouterr().err
    assert not Path("marks.csv").exists() and Path("week.py").read_text() == WEEK


@pytest.mark.parametrize(
    ("files", "students"),
    [
        (
            ["b/x/y.ipynb", "A.zip", "c/essay.pdf", "__MACOSX/b/y.ipynb", "list.csv"],
            ["A", "b", "c"],
        ),
        (["s1_01_first.ipynb", "s1_02_next-1.ipynb", "s2.ipynb.txt", "._s3.ipynb"], ["s1", "s2"]),
        (["01_first.ipynb", "Untitled.ipynb", "solutions/a.py"], ["class"]),
        (["01_first.ipynb", "a/01_first.ipynb"], ["(loose in class)", "a"]),
    ],
)
def test_students_are_told_apart_in_the_folders_that_teachers_get(files, students, tmp_path):
    for name in files:
        write(tmp_path / "class" / name)
    found = submissions.find(tmp_path / "class", ["01_first.ipynb", "02_next.ipynb"])
    assert list(found) == students


def test_a_copy_has_no_way_back_to_the_students_files(tmp_path):
    folder, copy = tmp_path / "a", tmp_path / "copy"
    write(folder / "venv/lib.ipynb")
    (folder / "venv/pyvenv.cfg").touch()
    (folder / "data").write_text("mine")
    (folder / "link").symlink_to(folder / "data")
    (folder / "circle").symlink_to(folder)
    (folder / "cut.zip").write_text("PK")
    with zipfile.ZipFile(folder / "ok.zip", "w") as archive:
        archive.writestr("../../up", "")
    assert submissions.gather([folder], copy) == ["cut.zip cannot be read: File is not a zip file."]
    copied = {path.relative_to(copy).as_posix(): path.is_symlink() for path in copy.rglob("*")}
    assert copied == dict.fromkeys(["data", "link", "ok.zip", "ok.zip/up"], False)


def test_text_stays_text_in_a_spreadsheet():
    for text in ["=A1", "+x", "-x", "@x", "007", "1e5", "3-4", "Mar 1", "TRUE", "12:30", "'q"]:
        assert as_text(text) == as_text(f"\t\r{text}") == f"'{text}"
    for text in ["May", "s1234", FIRST, 'O\'Neil, "Z"', "李", ""]:
        assert as_text(text) == text
    assert as_text("a\n=b\0c\udcff") == "a =b c\\udcff"
