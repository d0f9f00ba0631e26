"""The symbols of TeX's mathematics fonts, for which many files give no Unicode value."""

import re

_BRACKETS = "()[]⌊⌋⌈⌉{}⟨⟩"
_SYMBOLS = {0x30: "\u2032", 0x36: "\u0338", **dict(enumerate(_BRACKETS[4:] + "|‖", 0x62))}
_LARGE = {
    **dict(enumerate(f"{_BRACKETS}|‖/\\(){_BRACKETS}/\\{_BRACKETS}/\\/\\")),
    **dict(enumerate("⟨⟩⨆⨆∮∮⨀⨀⨁⨁⨂⨂" + "∑∏∫\u22c3⋂⨄⋀\u22c1" * 2 + "∐∐", 0x44)),
    **dict(enumerate(_BRACKETS[2:10] + "√" * 5, 0x68)),
}
_FONTS = {"CMSY": _SYMBOLS, "CMBSY": _SYMBOLS, "CMEX": _LARGE}


def symbol(font: str, code: int) -> str | None:
    """A font's name may have a subset's tag before it, and has its size after it."""
    family = re.sub(r"^\w+\+|\d+$", "", font.upper())
    return _FONTS.get(family, {}).get(code)
