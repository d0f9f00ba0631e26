"""The FAKE_CANN_* variables."""

import os
from dataclasses import dataclass, fields


@dataclass(frozen=True, slots=True)
class Settings:
    devices: int = 1
    soc: str = "Ascend310P3"
    version: int = 8
    run_mode: int = 1
    memory_mb: int = 21504
    execute_ms: float = 0.0
    copy_ms: float = 0.0
    compute: bool = True
    hold_gil: bool = False
    mixed_gears: bool = True
    sticky_faults: bool = False
    uint8_input: bool = False
    faults: str = ""
    report: str = ""

    @classmethod
    def from_environment(cls, **overrides: object) -> "Settings":
        values = {}
        for field in fields(cls):
            if text := os.environ.get(f"FAKE_CANN_{field.name.upper()}"):
                values[field.name] = bool(int(text)) if field.type is bool else field.type(text)
        return cls(**values | overrides)
