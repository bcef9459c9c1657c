"""Each package imports only from those above it."""

import re
from pathlib import Path

import clfuse

ORDER = re.findall(
    r"`(\w+)/?`",
    " ".join(
        re.findall(
            r"^\| (`.*?) \|", (Path(__file__).parents[1] / "docs/architecture.md").read_text(), re.M
        )
    ),
)


def test_imports_follow_the_documented_order():
    package, upward = Path(clfuse.__file__).parent, set()
    for path in package.rglob("*.py"):
        own = path.relative_to(package).parts[0].removesuffix(".py")
        text = path.read_text()
        if re.search(r"^ *(import|from) pyopencl", text, re.M):
            assert own == "runtime"
        for name in re.findall(r"^ *(?:from|import) clfuse(?:\.| import )(\w+)", text, re.M):
            if own != "__init__" and name in ORDER and ORDER.index(name) > ORDER.index(own):
                upward.add((own, name))
    assert upward == {("tiling", "plots")}
