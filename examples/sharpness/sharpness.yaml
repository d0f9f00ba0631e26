# Finds blurred photos: streamocr run photos/ --config examples/sharpness/sharpness.yaml
scopes:
  - index: 0
    model: laplacian.onnx
    input_shape: "grey:-1,1,-1,-1"
    input_dims: "1,320,320;4,320,320;1,640,640;4,640,640"
    batched: true
    preprocess: functions.py:to_grey
    postprocess: functions.py:to_sharpness
