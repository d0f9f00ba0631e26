"""The chips that `--soc_version` may name, and how they differ."""

import re
from typing import NamedTuple


class Chip(NamedTuple):
    streams: int
    events: int = 65535
    shape_ranges: bool = True
    non_blocking_callbacks: bool = True


CHIPS = {
    "Ascend310": Chip(1024, 1023, shape_ranges=False, non_blocking_callbacks=False),
    "Ascend310B[1-4]": Chip(512, shape_ranges=False),
    "Ascend310P[1357]": Chip(1024, 1023),
    "Ascend910(A|B|ProA|ProB|PremiumA)": Chip(2048),
    "Ascend910B([1-4]|2C)": Chip(1984),
    "Ascend910_93(62|72|81|82|91|92)": Chip(1984),
}


def chip_named(soc: str) -> Chip:
    for pattern, chip in CHIPS.items():
        if re.fullmatch(pattern, soc):
            return chip
    raise ValueError(f"{soc!r} is not a chip; use the name from acl.get_soc_name()")
