# A small container: one stream, small detector gears (large pictures are tiled), short queues.
streams: 1
workers: 1
queue_size: 1
in_flight: 2
detector:
  gears:
    heights: [128, 288, 544, 640]
    widths: [256, 512, 640]
