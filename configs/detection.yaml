# Boxes only, on the three square gears of Ascend's example of a scope.
scopes:
  - index: 0
    task: boxes
    input_shape: "0:-1,-1,3"
    input_dims: "480,480;960,960;1920,1920"
