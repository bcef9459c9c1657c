"""The manual's code runs, and its tables match the code."""

import operator
import re
from pathlib import Path

import numpy as np
import pytest

import clfuse as cf
from clfuse.core.options import GEMM_FORMS, MISTAKES, Options
from clfuse.graph.operators import OPERATORS
from clfuse.graph.stand_in import FUNCTIONS, METHODS
from clfuse.writer.sampler import MODES

ROOT = Path(__file__).parent.parent
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
TEXT = {name: path.read_text() for name, path in PAGES.items()}


@pytest.mark.parametrize("page", [name for name in PAGES if "```python" in TEXT[name]])
def test_a_pages_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {}
    for block in re.findall(r"```python\n(.*?)```", TEXT[page], re.S):
        exec(compile(block, page, "exec"), scope)


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", TEXT[page])
    assert [target for target in targets if not (PAGES[page].parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_links_to_headings_find_them(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", TEXT[page]):
        headings = re.findall(r"^#+ (.*)", TEXT[Path(target).name or page], re.M)
        assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_operator_reference_matches_the_table():
    documented = {}
    for row in re.findall(r"^\| (`.*) \| ([\d.]+)[^|]* \|$", TEXT["operators.md"], re.M):
        documented |= dict.fromkeys(re.findall(r"`(?:np|cf)\.(\w+)", row[0]), float(row[1]))
    assert documented == {
        name: entry.ulps(np.zeros(1))[0] if callable(entry.ulps) else entry.ulps
        for name, entry in OPERATORS.items()
    }


def test_the_operator_reference_names_just_the_functions_that_work():
    names = set(re.findall(r"`np\.([\w.]+)", TEXT["operators.md"]))
    names -= set() if hasattr(np, "matvec") else {"matvec", "vecmat"}
    named = {operator.attrgetter(name)(np) for name in names}
    operators = {getattr(np, name) for name in OPERATORS if hasattr(np, name)}
    assert sorted(f.__name__ for f in named ^ {*FUNCTIONS, *operators, np.matmul}) == []


def test_each_method_that_works_is_listed_or_has_a_function_of_its_name():
    listed = set(re.findall(r"`(?:np)?\.(\w+)", TEXT["operators.md"]))
    methods = {name for name in METHODS if hasattr(np.ndarray, name) and name[0] != "_"}
    assert methods <= listed
    spelt = set(re.findall(r"`\.(\w+)\(", TEXT["operators.md"]))
    assert spelt <= methods


def public(thing):
    return [name for name in dir(thing) if not name.startswith("_")]


@pytest.mark.parametrize(
    ("names", "spelling"),
    [
        (public(cf), "cf.{}"),
        (public(cf.Program), "`{}"),
        (public(cf.KernelWriter()), "w.{}"),
        (list(Options()), "`{}`"),
        ([*GEMM_FORMS, *MISTAKES, *(m for m in MODES if m[-4:] not in ("_min", "_max"))], '"{}"'),
    ],
)
def test_every_public_name_is_in_the_manual(names, spelling):
    manual = "".join(TEXT.values())
    assert [name for name in names if spelling.format(name) not in manual] == []
