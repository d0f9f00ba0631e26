# For a small container: one batch on the device at a time for each model, short queues, and
# smaller detector input shapes (gears). Larger images are cut into tiles.
streams: 1
workers: 1
queue_size: 1
in_flight: 2
detector:
  gears:
    heights: [128, 288, 544, 640]
    widths: [256, 512, 640]
