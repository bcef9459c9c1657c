"""Rules of the code's layout that import-linter cannot see."""

import ast
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import clfuse

PACKAGE = Path(clfuse.__file__).parent
TREES = {path.relative_to(PACKAGE): ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}
# Those of named tuples and sys, and the protocols of IPython and ipywidgets.
FOREIGN = {"_replace", "_asdict", "_fields", "_make", "_repr_html_", "_repr_png_", "_dom_classes"}
FOREIGN |= {"_getframe"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in FOREIGN


def test_no_two_classes_share_a_name():
    nodes = (node for tree in TREES.values() for node in tree.body)
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and not is_private(name)] == []


def test_no_package_uses_the_underscore_names_of_another():
    defined, used = defaultdict(set), set()
    for path, tree in TREES.items():
        package = path.parts[0]
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                defined[package].add(node.name)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                defined[package].add(node.id)
            elif isinstance(node, ast.ImportFrom):
                used |= {(package, alias.name) for alias in node.names}
            elif isinstance(node, ast.Attribute):
                if getattr(node.value, "id", "") == "self":
                    defined[package].add(node.attr)
                else:
                    used.add((package, node.attr))
    assert {(p, name) for p, name in used if is_private(name) and name not in defined[p]} == set()


def test_a_program_that_never_draws_loads_no_drawing_library():
    code = """
import sys, numpy as np, clfuse as cf
x = np.ones((3, 5), np.float32)
program = cf.fuse(cf.softmax, x)
program(x), repr(program.check(x)), repr(program.trace()), repr(program.explain())
print(sorted({"matplotlib", "ipywidgets", "anywidget", "PIL"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
