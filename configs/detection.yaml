# Finds text boxes without reading them. The detector runs at the three square input shapes
# (gears) used in Ascend's example. See docs/any-model.md.
scopes:
  - index: 0
    task: boxes
    input_shape: "0:-1,-1,3"
    input_dims: "480,480;960,960;1920,1920"
