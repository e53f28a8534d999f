"""Errors, grouped by who has to act: the client, the operator or a provider."""

from typing import Any


class RequestError(Exception):
    """An error that is sent to the client. Each dialect gives it a shape."""

    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        *,
        param: str | None = None,
        headers: dict[str, str] | None = None,
        details: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.message = message
        self.param = param
        self.headers = headers or {}
        self.details = details or {}  # further fields of the error, from a provider


def invalid(field: str, cause: str) -> RequestError:
    return RequestError(400, "invalid_request", f"`{field}` {cause}.", param=field)


def unavailable(cause: str) -> RequestError:
    message = f"The gateway cannot take new work: {cause}. Nothing was charged."
    return RequestError(503, "gateway_unavailable", message, headers={"retry-after": "1"})


def quoted(text: str, most: int = 80) -> str:
    """A client's text, shortened and escaped for use in a message."""
    return repr(text if len(text) <= most else text[:most] + "…")


class SetupError(Exception):
    """A problem that the operator must fix. The message names what and where."""


class ConfigError(SetupError):
    """An invalid configuration value, with its key and the cause."""

    def __init__(self, key: str, cause: str, file: str | None = None) -> None:
        super().__init__(": ".join(part for part in (file, key, cause) if part))
        self.key = key
        self.cause = cause

    def within(self, file: str) -> "ConfigError":
        return ConfigError(self.key, self.cause, file)


class UnknownName(ConfigError):
    """A reference to an entry that does not exist. `what` is the kind that was wanted."""

    def __init__(self, key: str, what: str, name: str, suggestion: str) -> None:
        super().__init__(key, f"there is no {what} named {name!r}{suggestion}")
        self.what = what


class StoreUnavailable(Exception):
    """The database or Redis did not answer."""


class Disconnected(Exception):
    """The client has left, or has stopped reading."""


class BadAnswer(Exception):
    """A provider's 200 contained an error, was unreadable, or ended before it was complete."""

    def __init__(self, cause: str, body: Any = None, retryable: bool = False) -> None:
        super().__init__(cause)
        self.body = body
        self.retryable = retryable  # the answer was readable, and the next may be complete


class MalformedOutput(BadAnswer):
    """The provider is up, and says that what its model wrote cannot be used."""


def root_cause(error: BaseException) -> str:
    """The name of the specific OSError that httpx wrapped, such as `ConnectionRefusedError`."""
    cause: BaseException | None = error
    while cause and not (isinstance(cause, OSError) and type(cause) is not OSError):
        cause = cause.__cause__ or cause.__context__
    return type(cause or error).__name__
