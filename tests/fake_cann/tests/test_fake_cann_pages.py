"""The five pages' examples run as a plain pyACL program, with the real `atc` executable."""

import json

import pytest
from fake_cann_kit import ROOT, run_python

EXPECTED = {
    "set_input_dynamic_dims": {
        "gears": [
            [1, 1, 40, 20, 1, 20, 1, 1],
            [1, 1, 40, 40, 1, 40, 2, 2],
            [1, 1, 40, 80, 1, 60, 4, 4],
        ],
        "shape": [1, 1, 40, 20],
        "mean": 21,
    },
    "get_output_dims": {
        "dims": {"name": "acl_modelId_1_output_0", "dimCount": 2, "dims": [8, 3]},
        "real_name": "Neg_0:0:" + "y" * 128,
        "y": [[-1] * 3] * 2,
    },
    "dynamic_shape_operator": {
        "Add": [[4], [10, 6, 10, 10]],
        "Unique": [[4], [5, 3]],
        "Reshape": [[64], [[5, 3], [5, 5]]],
    },
    "infer_shape": {"inferred": [[2]], "z": [111, 222]},
    "subgraph_multi_dims_scope": [
        [[1, 1, 480, 480], [2, 0.8], 0.25],
        [[1, 1, 960, 960], [0.8, 2], 0.25],
        [[1, 1, 1920, 1920], [20, 0.5], 0.25],
    ],
}


@pytest.mark.parametrize("page", EXPECTED)
def test_the_page_runs_cleanly(page, tmp_path):
    done = run_python(ROOT / "examples/five_pages.py", page, tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout) == EXPECTED[page]
