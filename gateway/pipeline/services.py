"""The long-lived objects that requests use. `gateway.app` builds them."""

from dataclasses import dataclass

from gateway.pipeline.observatory import Observatory
from gateway.quota.counters import Counters
from gateway.routing.classifier import Classifier
from gateway.store.database import Database
from gateway.store.journal import Journal
from gateway.store.keyring import Keyring
from gateway.store.ledger import Ledger
from gateway.store.registry import Registry
from gateway.store.scratch import Scratch
from gateway.store.vault import Vault
from gateway.upstream.client import Upstream
from gateway.upstream.health import Health
from gateway.upstream.ocr import Ocr
from gateway.upstream.vocabulary import Vocabulary


@dataclass(slots=True, kw_only=True)
class Services:
    database: Database
    keyring: Keyring
    registry: Registry
    ledger: Ledger
    journal: Journal
    counters: Counters
    vault: Vault
    sessions: Scratch
    answers: Scratch
    upstream: Upstream
    health: Health
    classifier: Classifier
    vocabulary: Vocabulary
    ocr: Ocr
    observatory: Observatory
    draining: bool = False
