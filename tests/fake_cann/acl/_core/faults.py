"""Injected faults: `what[@device]:when:outcome`, such as `execute@1:3+:507011`."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

RULE = re.compile(
    r"(?P<what>\w+)(@(?P<device>\d+))?"
    r":(?P<first>\d+)((?P<onwards>\+)|-(?P<last>\d+))?(/(?P<step>[1-9]\d*))?"
    r":((?P<code>\d+)|hang(=(?P<ms>\d+))?)"
)


@dataclass
class Fault:
    what: str
    device: int | None
    when: range
    code: int  # 0 for a hang
    hang_seconds: float
    seen: Iterator[int] = field(default_factory=lambda: itertools.count(1))

    def strikes(self, what: str, device: int | None) -> bool:
        return what == self.what and self.device in (None, device) and next(self.seen) in self.when


@dataclass
class Faults:
    from_settings: list[Fault] = field(default_factory=list)
    injected: list[Fault] = field(default_factory=list)

    def draw(self, what: str, device: int | None) -> Fault | None:
        """Counts one call or task against every rule, and gives the first that strikes."""
        if not (self.from_settings or self.injected):
            return None
        struck = [rule for rule in self.from_settings + self.injected if rule.strikes(what, device)]
        return struck[0] if struck else None


def parse(rules: str) -> list[Fault]:
    return [_fault(rule) for rule in re.split(r"[,;\s]+", rules) if rule]


def _fault(rule: str) -> Fault:
    match = RULE.fullmatch(rule)
    if not match:
        raise ValueError(f"{rule!r} is not a fault; write one like execute:3:507011")
    last = 2**62 if match["onwards"] else int(match["last"] or match["first"])
    return Fault(
        what=match["what"],
        device=int(match["device"]) if match["device"] else None,
        when=range(int(match["first"]), last + 1, int(match["step"] or 1)),
        code=int(match["code"] or 0),
        hang_seconds=int(match["ms"]) / 1000 if match["ms"] else math.inf,
    )
