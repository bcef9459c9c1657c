"""`clfuse handout`, and what `clfuse lab` takes from a checkout."""

import re
import shutil
import subprocess
from pathlib import Path

import nbformat
import pytest
from nbformat import v4

from clfuse import cli
from clfuse.exercises import registry
from clfuse.exercises.classroom import assignment
from clfuse.exercises.classroom.notebooks import exercises_in

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
FIRST = "01_work_items_and_tiles.ipynb"


def clfuse(*words):
    return cli.main([str(word) for word in words])


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def test_a_handout_is_the_whole_course_without_its_answers(tmp_path):
    assert clfuse("handout", tmp_path) == 0
    course = assignment.course_files()
    assert set(files_in(tmp_path)) == {name for name in course if "solutions" not in name}
    assert "## Barrier" in (tmp_path / "glossary.md").read_text("utf-8")
    for path in tmp_path.glob("*.ipynb"):
        notebook, original = nbformat.read(path, 4), nbformat.reads(course[path.name].decode(), 4)
        nbformat.validate(notebook)
        for cell, before in zip(notebook.cells, original.cells, strict=True):
            assert not cell.get("outputs") and not cell.get("execution_count")
            if "answer" in before.metadata.get("tags", []):
                assert re.fullmatch(r"<details>\n<summary>.*\n\n</details>", cell.source, re.S)
                assert before.source in cell.source
            elif "](" not in before.source:
                assert cell.source == before.source
            assert "](solutions" not in cell.source


def test_every_exercise_is_found_in_a_lesson():
    assert sorted(assignment.choose().lessons()) == sorted(registry.built_in())


def test_a_handout_of_some_lessons_has_no_dead_link(tmp_path):
    assert clfuse("handout", tmp_path, "--lessons", "1-2, 4") == 0
    assert sorted(path.name[:2] for path in tmp_path.glob("*.ipynb")) == ["00", "01", "02", "04"]
    text = "".join(path.read_text("utf-8") for path in tmp_path.iterdir())
    assert "Next: 3. Five ways" in text
    links = re.findall(r"\]\(([\w/]+\.(?:ipynb|md|py))", text)
    assert "02_the_ragged_edge.ipynb" in links
    assert [link for link in links if not (tmp_path / link).exists()] == []


@pytest.mark.parametrize("lessons", ["99", "4-2", "1,,2", "", "one", "1-"])
def test_lessons_that_do_not_exist_are_refused(lessons, tmp_path, capsys):
    assert clfuse("handout", tmp_path / "out", "--lessons", lessons) == 1
    assert f"but you gave {lessons!r}" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_handout_overwrites_nothing_and_names_what_was_there(tmp_path, capsys):
    (tmp_path / FIRST).write_text("mine")
    (tmp_path / "02_the_ragged_edge.ipynb").symlink_to(tmp_path / "nowhere")
    assert clfuse("handout", tmp_path, "--lessons=1-3") == 0
    assert (tmp_path / FIRST).read_text() == "mine"
    assert not (tmp_path / "nowhere").exists()
    assert f"work: {FIRST}, 02_the_ragged_edge.ipynb. Look" in capsys.readouterr().err


def test_lab_adds_no_solutions_to_a_handout(tmp_path):
    clfuse("handout", tmp_path, "--lessons=1")
    before = files_in(tmp_path)
    assert clfuse("lab", tmp_path, "--copy-only") == 0
    assert files_in(tmp_path) == before


def test_a_teachers_notebook_is_cleared_and_folded_like_ours(tmp_path):
    answer = {"metadata": {"tags": ["answer"]}}
    output = v4.new_output("stream", text="SAVED")
    cells = [
        v4.new_markdown_cell("It is **7**.", **answer),
        v4.new_code_cell("3 + 4", outputs=[output], execution_count=1, **answer),
    ]
    text = nbformat.writes(v4.new_notebook(cells=cells, metadata={"widgets": {"state": "SAVED"}}))
    (tmp_path / "week.ipynb").write_text(text, "utf-8-sig", newline="\r\n")
    assert clfuse("handout", tmp_path / "out", "--own", tmp_path / "week.ipynb") == 0
    assert "SAVED" not in (tmp_path / "out/week.ipynb").read_text()
    prose, code = nbformat.read(tmp_path / "out/week.ipynb", 4).cells
    assert prose.source.startswith("<details>") and "\n\nIt is **7**.\n\n" in prose.source
    assert code.metadata.jupyter.source_hidden and code.source == "# Show the answer\n3 + 4"


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """Its first lesson is as it came."""
    (tmp_path / "checkout/notebooks").mkdir(parents=True)
    shutil.copy(NOTEBOOKS / FIRST, tmp_path / "checkout/notebooks")
    monkeypatch.setattr(assignment, "PACKAGE", tmp_path / "checkout/clfuse")
    return tmp_path / "checkout"


def work_in(checkout):
    notebook = nbformat.read(checkout / "notebooks" / FIRST, 4)
    notebook.cells.append(v4.new_code_cell('attempt("count_work_items", 120)  # TYPED'))
    notebook.metadata.language_info.version = "3.12.0"
    for name in (FIRST, "02_scratch.ipynb"):
        nbformat.write(notebook, checkout / "notebooks" / name)


@pytest.mark.parametrize("command", [["handout"], ["lab", "--copy-only"]])
def test_work_typed_into_a_checkout_is_not_passed_on(command, checkout, tmp_path):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Lessons"]):
        subprocess.run([*git, *words], cwd=checkout, check=True, capture_output=True)
    work_in(checkout)
    assert clfuse(*command, tmp_path / "out") == 0
    copied = files_in(tmp_path / "out")
    assert list(copied) == [FIRST]
    assert b"count_work_items" in copied[FIRST] and b"TYPED" not in copied[FIRST]
    assert b"TYPED" in (checkout / "notebooks" / FIRST).read_bytes()


def test_without_git_a_notebook_that_was_worked_in_is_refused(checkout, tmp_path, capsys):
    assert clfuse("handout", tmp_path / "before") == 0
    work_in(checkout)
    assert clfuse("handout", tmp_path / "after") == 1
    assert f"{FIRST} was saved by Jupyter" in capsys.readouterr().err
    assert not (tmp_path / "after").exists()


def test_exercises_are_found_however_their_attempts_are_laid_out():
    code = """# attempt("old", 1)\nattempt("a", 1), ex.attempt(\n    name='b c', answer=2)"""
    notebook = v4.new_notebook(cells=[v4.new_code_cell(code)])
    assert exercises_in(notebook) == ["a", "b c"]
    notebook.cells.append(v4.new_code_cell('attempt("d", ...)', metadata={"tags": ["exercise"]}))
    assert exercises_in(notebook) == ["d"]
