"""Any graph from a file is safe to run, and every sound one loads."""

import re
import warnings
from pathlib import Path

import pytest

import graph_edits
import plait
from op_table import all_rows
from plait import nn
from snippets import run_script

ROOT = Path(__file__).parents[3]
ROWS = all_rows()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "edited.graph"


def outcomes(path, expression):
    """In a process of its own, whose last line of output names the edit that ended it."""
    script = f"""
        import pathlib
        from graph_edits import *
        path = pathlib.Path({str(path)!r})
        print({expression})
    """
    return eval(run_script(script, cwd=Path(graph_edits.__file__).parent).splitlines()[-1])


@pytest.fixture(scope="module")
def nodes_file(tmp_path_factory):
    file = tmp_path_factory.mktemp("kernels") / "nodes"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        plait.save(graph_edits.kernel_nodes(ROWS.values(), file), file)
    return file


def test_the_op_table_reaches_every_kernel(nodes_file):
    generated = ROOT / "build/generated"
    headers = [h for root in (ROOT, generated) for h in root.glob("src/ops/attributes/*.h")]
    kernels = {name for h in headers for name in re.findall(r'kName = "(\w+)"', h.read_text())}
    # Unscaling reads its result at once, so no graph holds it.
    assert kernels - plait.load(nodes_file).keys() == {"unscale"}


@pytest.mark.parametrize("part", range(4))
def test_edited_kernels_run_or_are_refused(path, nodes_file, part):
    chosen = f"list(plait.load({str(nodes_file)!r}).values())[{part}::4]"
    for ran, refused in outcomes(path, f"[edit_kernel(nodes, path, 0.4) for nodes in {chosen}]"):
        assert ran + refused > 20
        assert refused > 0


def test_edits_anywhere_in_a_file_run_or_are_refused(path):
    assert min(outcomes(path, "edit_graph(path, 0.3)")) > 100


def test_edits_in_a_file_with_dynamic_sizes_run_or_are_refused(path):
    assert min(outcomes(path, "edit_graph(path, 0.15, [{0: 'batch'}])")) > 100


def test_any_loop_runs_or_is_refused(path):
    assert min(outcomes(path, "run_loops(path, 300)")) > 20


@pytest.mark.parametrize(
    ("edit", "match"),
    [
        (lambda node: node["attributes"]["axes"][2].update(dilation=0), "windows that suit"),
        (lambda node: node["attributes"]["axes"][2].update(output=2), "output 0 to be"),
        (lambda node: node["inputs"].clear(), "at least 1 inputs"),
        (lambda node: node["outputs"].pop(), "2 outputs"),
        (lambda node: node.update(kernel="unscale", attributes={"factor": 1.0}), "files may hold"),
    ],
)
def test_the_error_names_the_file_and_the_fault(path, edit, match):
    content = graph_edits.description(path, nn.MaxPool2d(2), plait.ones(2, 8, 6, 6))
    edit(content["nodes"][0])
    with pytest.raises(RuntimeError, match=f"edited.graph.*{match}"):
        graph_edits.load(content, path)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "label", [label for label, row in ROWS.items() if row.inputs and not row.data_dependent]
)
def test_each_op_loads_with_its_gradient(path, label):
    row = ROWS[label]
    for dtype in {row.dtypes[0], row.dtypes[-1]}:
        graph = graph_edits.trace_row(row, dtype)
        graph.save(path)
        assert plait.Graph.load(path).kernel_count == graph.kernel_count
