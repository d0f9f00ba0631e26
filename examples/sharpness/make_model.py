"""Writes laplacian.onnx: one 3x3 convolution that answers to fine detail."""

from pathlib import Path

import onnx

model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["" : 17]>
    laplacian (float[N, 1, H, W] grey) => (float[N, 1, ?, ?] edges)
    <float[1, 1, 3, 3] weights = {0, 1, 0, 1, -4, 1, 0, 1, 0}>
    { edges = Conv(grey, weights) }
""")
onnx.save(model, Path(__file__).with_name("laplacian.onnx"))
