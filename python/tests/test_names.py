"""The public names, which must agree with the operators' schemas."""

import inspect

import pytest
import torch

import tch_neighbors as tn


def test_the_package_exports_its_public_names_and_no_others():
    assert {name for name in vars(tn) if not name.startswith("_")} == {*tn.__all__} - {
        "__version__"
    }


@pytest.mark.parametrize(
    ("name", "operator", "implied"),
    [
        ("neighbor_pairs", "neighbor_pairs_padded", set()),
        ("neighbor_matrix", "neighbor_matrix_padded", {"full", "sorted"}),
        ("cell_list", "cell_list", set()),
    ],
)
def test_keywords_are_those_of_the_schema(name, operator, implied):
    schema = getattr(torch.ops.tch_neighbors, operator).default._schema
    expected = {argument.name for argument in schema.arguments} - implied - {"pbc_mask"}
    assert {*inspect.signature(getattr(tn, name)).parameters} == expected - {"check"}
    assert {*inspect.signature(getattr(tn.scriptable, name)).parameters} - {"reverse"} == expected
