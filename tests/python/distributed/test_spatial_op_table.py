"""Every row of the op table gives on split tensors what it gives on whole ones, or is refused."""

import sys
import warnings
from pathlib import Path

import plait
from plait import distributed as dist
from plait.testing import assert_close
from plait.utils._pytree import tree_leaves
from rank_kit import on_ranks

# Beside factorizations and detection. Most of these are refused only on a vector.
REFUSED = """
    format_cast packed_storage Tensor.resize_ Tensor.resize_as_ _standard_gamma _sample_dirichlet
    _C._standard_von_mises binomial poisson isin unique sort median repeat_interleave
    F.ctc_loss
"""


def outcome(row, mesh, place):
    """The results and the gradients."""
    plait.manual_seed(0)
    dtype = "float64" if "float64" in row.dtypes else row.dtypes[0]
    given = [place(x) if x.dim() else x for x in row.tensors(plait, dtype)]
    leaves = [
        x.requires_grad_()
        for x, kind in zip(given, row.inputs, strict=True)
        if kind.grad and row.order and (x.is_floating_point() or x.is_complex())
    ]
    results = row.on_tensors(plait, row.function(plait))(*(x.clone() for x in given))
    results = [y for y in tree_leaves(results) if isinstance(y, plait.Tensor)]
    if wanted := [y for y in results if y.requires_grad and leaves]:
        seeds = [plait.randn(y.shape, dtype=y.dtype) for y in wanted]
        results += plait.autograd.grad(wanted, leaves, seeds, materialize_grads=True)
    return [mesh.gather(y) for y in results]


@on_ranks(4)
def test_rows_agree_or_are_refused():
    sys.path.append(str(Path(__file__).parents[1]))
    from op_table import all_rows

    warnings.simplefilter("ignore", UserWarning)
    mesh, refused = dist.Mesh(spatial=(2, 2)), []
    line = dist.Mesh(spatial=(4,))
    rows = {label: row for label, row in all_rows().items() if row.inputs}
    for label, row in rows.items():
        chosen = mesh if all(x.dim() != 1 for x in row.tensors(plait, row.dtypes[0])) else line
        try:
            expected = outcome(row, chosen, lambda x: x)
            found = outcome(row, chosen, chosen.split)
            assert_close(found, expected, equal_nan=True, msg=f"{label}: {{}}".format)
        except RuntimeError as error:
            if "mesh.gather()" not in str(error):
                raise
            refused.append(label.partition("#")[0])
    unexpected = {label for label in refused if not label.startswith(("linalg:", "detection:"))}
    differences = {label.partition(":")[2] for label in unexpected} ^ set(REFUSED.split())
    assert not differences, differences
