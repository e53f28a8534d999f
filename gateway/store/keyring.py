"""AES-256-GCM for what is stored.

Rows are encrypted with a data key, and data keys with the master key. A ciphertext names its
data key and is bound to its row, so it cannot be moved to another.
"""

import base64
import binascii
import hashlib
import os
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from sqlalchemy import Connection
from sqlmodel import col, delete, select

from gateway.core.errors import SetupError
from gateway.store.properties import get_property, set_property
from gateway.store.sql import fetch, upsert
from gateway.store.tables import DataKey

VARIABLE = "TALLYGATE_MASTER_KEY"
KEY_FILE = "master.key"


class MasterKey:
    """The key that encrypts the data keys, from a variable or a file."""

    def __init__(self, text: str, file: Path | None = None) -> None:
        self.file = file
        self.source = f"{file} (used as {VARIABLE} is not set)" if file else VARIABLE
        try:
            standard = text.strip().replace("-", "+").replace("_", "/")  # it may be URL-safe
            secret = base64.b64decode(standard.encode(), validate=True)
        except (binascii.Error, UnicodeError):
            secret = b""
        if len(secret) != 32:
            raise SetupError(f"{self.source} must be 32 bytes in base64: openssl rand -base64 32")
        self.text = text.strip()
        self.id = hashlib.sha256(b"tallygate master key" + secret).hexdigest()[:16]
        self.cipher = AESGCM(secret)

    @classmethod
    def generate(cls, file: Path | None = None) -> "MasterKey":
        return cls(base64.b64encode(os.urandom(32)).decode(), file)

    @classmethod
    def find(cls, text: str | None, file: Path, connection: Connection) -> "MasterKey":
        if text:
            return cls(text)
        if file.exists():
            return cls(file.read_text(encoding="utf-8-sig", errors="replace"), file)
        if get_property(connection, "newest_master"):
            raise SetupError(f"{VARIABLE} is not set and {file} is gone; the database needs one.")
        master = cls.generate(file)
        master.save()
        return master

    def save(self) -> None:
        assert self.file
        temporary = self.file.with_suffix(".new")
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            file.write(self.text + "\n")
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(self.file)
        with suppress(OSError):  # not every system can flush a folder
            folder = os.open(self.file.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


class Keyring:
    """Encrypts with the newest data key, and decrypts with any."""

    def __init__(self, master: MasterKey) -> None:
        self.master = master
        self._secrets: dict[int, bytes] = {}
        self._ciphers: dict[int, AESGCM] = {}

    def encrypt(self, plain: bytes, row: str) -> bytes:
        key_id = max(self._ciphers)
        return key_id.to_bytes(4) + _encrypt(self._ciphers[key_id], plain, row)

    def decrypt(self, encrypted: bytes, row: str) -> bytes:
        try:
            return _decrypt(self._ciphers[int.from_bytes(encrypted[:4])], encrypted[4:], row)
        except (InvalidTag, KeyError):
            raise SetupError(f"The stored {row} cannot be decrypted.") from None

    def load(self, connection: Connection) -> None:
        """Unwrap the data keys; in a new database, make the first."""
        rows = fetch(connection, select(DataKey).where(DataKey.master_id == self.master.id))
        self._remember({row.id: _decrypt(self.master.cipher, row.wrapped, "key") for row in rows})
        if self._secrets:
            return
        if get_property(connection, "newest_master"):
            raise SetupError(f"{self.master.source} is not the master key of this database.")
        self._remember(self._wrap(connection, {1: os.urandom(32)}, [self.master]))

    def rotate(self, connection: Connection, new: MasterKey) -> "Keyring":
        """Add a fresh data key. Both master keys decrypt everything until the old one is retired.

        This keyring is left as it was, in case the transaction fails.
        """
        newest = get_property(connection, "newest_master")
        # With a key file, a newer key is one that was never saved, and so is not in use.
        if not self.master.file and newest not in (self.master.id, new.id):
            raise SetupError(
                f"A rotation is under way. Restart with the new key in {VARIABLE} before another."
            )
        secrets = self._secrets | {max(self._secrets) + 1: os.urandom(32)}
        rotated = Keyring(new)
        rotated._remember(self._wrap(connection, secrets, [self.master, new]))
        return rotated

    def _wrap(
        self, connection: Connection, secrets: dict[int, bytes], masters: list[MasterKey]
    ) -> dict[int, bytes]:
        rows = [
            DataKey(id=key_id, master_id=master.id, wrapped=_encrypt(master.cipher, key, "key"))
            for master in masters
            for key_id, key in secrets.items()
        ]
        upsert(connection, rows)
        set_property(connection, "newest_master", masters[-1].id)
        return secrets

    def _remember(self, secrets: dict[int, bytes]) -> None:
        self._secrets = self._secrets | secrets
        self._ciphers = {key_id: AESGCM(key) for key_id, key in self._secrets.items()}


def retire_old_masters(connection: Connection) -> int:
    older = col(DataKey.master_id) != get_property(connection, "newest_master")
    retired = connection.scalars(select(DataKey.master_id).where(older).distinct()).all()
    connection.execute(delete(DataKey).where(older))
    return len(retired)


def _encrypt(cipher: AESGCM, plain: bytes, row: str) -> bytes:
    nonce = os.urandom(12)
    return nonce + cipher.encrypt(nonce, plain, row.encode())


def _decrypt(cipher: AESGCM, encrypted: bytes, row: str) -> bytes:
    return cipher.decrypt(encrypted[:12], encrypted[12:], row.encode())
