"""The notebooks run from top to bottom with no key, and are committed with their outputs."""

import re
from pathlib import Path

import nbclient
import nbformat
import pytest

ROOT = Path(__file__).resolve().parents[1]
each_notebook = pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def executed(notebook, path):
    return nbclient.NotebookClient(notebook, timeout=120, resources={"metadata": {"path": path.parent}}).execute()


def printed(notebook):
    """Without ids, times and counts."""
    texts = ("".join(output.get("text", "") for output in cell.outputs) for cell in code_cells(notebook))
    return [re.sub(r"\b[\da-f]{12}\b|[\d.,]+(?: m?s\b)?", "", text).split() for text in texts]


@pytest.mark.slow
@each_notebook
def test_notebook_prints_what_it_was_saved_with(path):
    assert printed(executed(nbformat.read(path, as_version=4), path)) == printed(nbformat.read(path, as_version=4))


@pytest.mark.slow
@each_notebook
def test_notebook_runs_without_errors_or_warnings_also_with_each_cell_run_twice(path):
    notebook = nbformat.read(path, as_version=4)
    notebook.cells = [nbformat.v4.new_code_cell(cell.source) for cell in code_cells(notebook) for _ in range(2)]
    outputs = [output for cell in code_cells(executed(notebook, path)) for output in cell.outputs]
    assert outputs
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []


@each_notebook
def test_notebook_is_saved_as_run_in_order_and_names_no_local_folder(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    cells = code_cells(notebook)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert any(cell.outputs for cell in cells)
    assert str(ROOT) not in path.read_text(encoding="utf-8")
