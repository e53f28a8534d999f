"""Nothing is silent: whatever the gateway changes is noted here, for client and operator."""

MAX_DETAIL = 200


class Warnings:
    __slots__ = ("_told", "details")

    def __init__(self, details: dict[str, str] | None = None) -> None:
        self.details = dict(details) if details else {}
        self._told = 0

    def add(self, code: str, detail: str = "") -> None:
        known = self.details.get(code)
        if not known:
            self.details[code] = detail[:MAX_DETAIL]
        elif detail not in known.split(", "):
            self.details[code] = f"{known}, {detail}"[:MAX_DETAIL]

    def update(self, details: dict[str, str]) -> None:
        for code, detail in details.items():
            self.add(code, detail)

    def take_untold(self) -> list[str]:
        """The codes that the client has not been sent yet. The caller must send them."""
        if self._told == len(self.details):
            return []
        codes = list(self.details)[self._told :]
        self._told = len(self.details)
        return codes
