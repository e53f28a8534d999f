"""Reading the files that operators write."""

from pathlib import Path

from gateway.core.errors import ConfigError

MAX_FILE_BYTES = 16 * 2**20


def read_text(path: Path) -> str:
    """A file as Windows editors save it too."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ConfigError("", f"is larger than {MAX_FILE_BYTES} bytes", str(path))
        data = path.read_bytes()
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except OSError as error:
        raise ConfigError("", f"cannot be read: {error.strerror}", str(path)) from None
    except UnicodeError:
        raise ConfigError("", "is not UTF-8 text; save it as UTF-8", str(path)) from None
