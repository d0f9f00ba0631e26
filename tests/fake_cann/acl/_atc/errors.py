"""How a conversion fails."""


class AtcError(Exception):
    def __init__(self, message: str, code: str = "E10001") -> None:
        super().__init__(f"{code}: {message}")


def require(condition: object, message: str, code: str = "E10001") -> None:
    if not condition:
        raise AtcError(message, code)
