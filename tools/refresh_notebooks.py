"""Run notebooks and save their outputs in place: all of notebooks/*.ipynb, or those named."""

import argparse
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError

NOTEBOOKS = Path(__file__).resolve().parent.parent / "notebooks"
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


class RefreshError(Exception):
    """A notebook was left as it was."""


def tidy(notebook: nbformat.NotebookNode) -> None:
    """Drop what changes from run to run, or means nothing without a live kernel."""
    notebook.metadata.pop("widgets", None)
    notebook.metadata.language_info = {"name": "python", "pygments_lexer": "ipython3"}
    for cell in notebook.cells:
        cell.metadata.pop("execution", None)
        for output in cell.get("outputs", []):
            # Without it, a viewer shows the widget's still picture rather than an error.
            output.get("data", {}).pop(WIDGET_VIEW, None)


def refresh(path: Path) -> None:
    try:
        notebook = nbformat.read(path, as_version=4)
    except (OSError, ValueError, nbformat.ValidationError) as error:
        raise RefreshError(f"it cannot be read: {error}") from None
    client = NotebookClient(
        notebook,
        timeout=600,
        record_timing=False,
        store_widget_state=False,
        coalesce_streams=True,
        resources={"metadata": {"path": str(path.parent)}},
    )
    try:
        client.execute()
    except (CellExecutionError, CellTimeoutError, DeadKernelError) as error:
        raise RefreshError(f"a cell failed:\n{error}") from None
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if output.get("name") == "stderr":  # A warning would also save this machine's paths.
                raise RefreshError(f"a cell wrote to stderr:\n{output.text}")
    tidy(notebook)
    path.write_text(nbformat.writes(notebook) + "\n", encoding="utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path)
    failed = False
    for path in parser.parse_args().notebooks or sorted(NOTEBOOKS.glob("*.ipynb")):
        try:
            refresh(path)
            print(f"{path.name}: {path.stat().st_size / 1000:.0f} kB", flush=True)
        except RefreshError as error:
            print(f"{path.name} is unchanged, because {error}", file=sys.stderr)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
