"""The wire formats that clients and providers speak. No I/O."""

from catalog.schema import DialectName
from gateway.dialects.base import Dialect
from gateway.dialects.chat import CHAT

DIALECTS: dict[DialectName, Dialect] = {dialect.name: dialect for dialect in (CHAT,)}
