"""The long-lived objects that requests use. `gateway.app` builds them."""

from dataclasses import dataclass, field

from gateway.core.fair_cache import FairCache
from gateway.handler.body_budget import BodyBudget
from gateway.handler.prefix_cache import PrefixCache
from gateway.handler.reports import ReportQueue
from gateway.quota.counters import Counters
from gateway.quota.overruns import Overruns
from gateway.recording.recorder import RequestRecorder
from gateway.routing.classifier import Classifier
from gateway.store.blobs import BlobStore
from gateway.store.config_store import ConfigStore
from gateway.store.database import Database
from gateway.store.feedback import FeedbackStore
from gateway.store.journal import Journal
from gateway.store.keyring import Keyring
from gateway.store.ledger import Ledger
from gateway.store.purses import Purses
from gateway.store.statements.service import Statements
from gateway.store.ttl_cache import TtlCache
from gateway.tokens.decoder import Vocabulary
from gateway.tokens.tokenizer import Tokenizer
from gateway.upstream.discovery import Discovery
from gateway.upstream.encoder import SharedEncoder
from gateway.upstream.health import Health
from gateway.upstream.ocr import Ocr
from gateway.upstream.transport import Transport
from gateway.workers.pool import WorkerPool
from gateway.workers.process import WorkerProcess
from gateway.workers.thread import WorkerThread

SEED_BYTES = 4 * 2**20


@dataclass(slots=True, kw_only=True)
class Services:
    """The stores, counters and clients that all requests share."""

    database: Database
    keyring: Keyring
    config_store: ConfigStore
    ledger: Ledger
    statements: Statements
    journal: Journal
    counters: Counters
    purses: Purses
    blobs: BlobStore
    sessions: TtlCache
    answers: TtlCache
    predictions: TtlCache
    feedback: FeedbackStore
    transport: Transport
    health: Health
    discovery: Discovery
    classifier: Classifier
    encoder: SharedEncoder | None
    tokenizer: Tokenizer
    vocabulary: Vocabulary
    ocr: Ocr
    recorder: RequestRecorder
    worker_thread: WorkerThread = field(default_factory=WorkerThread)
    worker_pool: WorkerPool = field(default_factory=WorkerPool)
    worker_process: WorkerProcess = field(default_factory=WorkerProcess)
    bodies: BodyBudget = field(default_factory=BodyBudget)
    prefixes: PrefixCache = field(default_factory=PrefixCache)
    # By name, as a new end user has no id: the seed that `/v1/route` drew for their next request.
    previewed_seeds: FairCache[bytes] = field(default_factory=lambda: FairCache(SEED_BYTES))
    overruns: Overruns = field(default_factory=Overruns)
    reports: ReportQueue = field(default_factory=ReportQueue)
    draining: bool = False
