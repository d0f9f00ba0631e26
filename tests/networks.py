"""Small ONNX models, and scopes that hold them."""

import onnx

LONG_NAME = "an_output_whose_name_goes_on" + "_and_on" * 20

GRAPHS = {
    # The inputs of Huawei's example for set_input_dynamic_dims.
    "three_inputs": """
        g (float[1, 1, 40, W] data, float[1, L] label, float[A, B] mask)
          => (float[1, 1, 40, W] doubled, float[1, L] counted, float[B, A] turned) {
            doubled = Add(data, data)
            total = ReduceSum<keepdims = 0>(mask)
            counted = Add(label, total)
            turned = Transpose(mask)
        }""",
    "long_names": f"""
        g (float[N, 2] in_{LONG_NAME}) => (float[2, N] {LONG_NAME}) {{
            {LONG_NAME} = Transpose(in_{LONG_NAME})
        }}""",
    "negate": "g (float[N, C, H, W] x) => (float[N, C, H, W] y) { y = Neg(x) }",
    "rows": "g (float[N, W] x) => (float[N, W] y) { y = Neg(x) }",
    "two_sums": """
        g (float[1, A] a, float[1, B] b) => (float[1, 1] of_a, float[1, 1] of_b) {
            of_a = ReduceSum(a)
            of_b = ReduceSum(b)
        }""",
    "columns": "g (float[N, W] x) => (float[W, N] y) { y = Transpose(x) }",
    "scaled": "g (float[N] x) => (float[N] y) <float[1] factor = {2}> { y = Mul(x, factor) }",
    "non_zero": "g (float[N] x) => (int64[1, ?] at) { at = NonZero(x) }",
    # PSE at half size: dark pixels are text, and the darkest are the smallest kernel.
    "pse": """
        g (float[1, 3, H, W] image) => (float[1, 1, ?, ?] score, uint8[1, 2, ?, ?] kernel)
        <float[1, 2, 1, 1] shades = {200, 50}, float[1, 1, 1, 1] paper = {200}> {
            grey = ReduceMean<axes = [1]>(image)
            half = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(grey)
            dark = Less(half, paper)
            score = Cast<to = 1>(dark)
            darker = Less(half, shades)
            kernel = Cast<to = 2>(darker)
        }""",
}


def network(folder, name):
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + GRAPHS[name])
    onnx.save(model, path := folder / f"{name}.onnx")
    return path


def scope(model, input_shape=None, input_dims=None, **more):
    """The settings of a pipeline with one scope."""
    strings = {"input_shape": input_shape, "input_dims": input_dims}
    return {"scopes": [{"index": 0, "model": model, **strings, **more}]}


def operator(kind, inputs, outputs, input_shape, **attributes):
    described = {"type": kind, "inputs": inputs, "outputs": outputs, "attributes": attributes}
    return scope(None, input_shape, operator=described)
