"""`tallygate serve`: the order in which things start and stop, and the signals."""

import asyncio
import gc
import logging
import signal
import socket
import ssl
import sys
import tempfile
from contextlib import AsyncExitStack, ExitStack
from dataclasses import dataclass
from pathlib import Path

from gateway.app import startup, storage, variables, welcome, workers
from gateway.app.allocator import return_large_blocks
from gateway.app.configuration import Configuration
from gateway.app.demo import Demo
from gateway.app.listener import listen, raise_file_limit, url_of
from gateway.app.server import Server
from gateway.core.errors import SetupError, StoreUnavailable
from gateway.handler.services import Services
from gateway.telemetry.logs import Log

# Requests leave few reference cycles, so collections can be far apart. The middle generation is
# kept small, or it would gather much of the prefix cache, and collecting it would pause streams.
GC_THRESHOLDS = (20_000, 1, 40)

log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class Options:
    """The flags of `tallygate serve`."""

    config: Path | None
    data_dir: Path
    host: str
    port: int
    workers: int
    demo: bool
    tls: ssl.SSLContext | None
    trusted_proxies: list[str]


def serve(options: Options) -> None:
    open_storage = storage.embedded if options.demo else startup.configured_storage()
    if options.workers > 1 and open_storage is storage.embedded:
        raise SetupError(
            "--workers needs Postgres and Redis: set TALLYGATE_DATABASE_URL and "
            "TALLYGATE_REDIS_URL. Workers with counters of their own would multiply every limit."
        )
    with ExitStack() as stack:
        # First, so that keys are never made by a start that then fails to show them.
        listener = stack.enter_context(listen(options.host, options.port))
        ignored = variables.ignore_own_address(options.host, listener.getsockname()[1])
        if options.demo:
            folder = tempfile.TemporaryDirectory(prefix="tallygate-demo-")
            options.data_dir = Path(stack.enter_context(folder))

        def work(worker: workers.Worker) -> None:
            with (
                startup.json_logging(shared=options.workers > 1) as json_log,
                asyncio.Runner(loop_factory=_new_loop) as runner,
            ):
                for note in ignored if worker.first else ():
                    log.warning("%s", note)
                runner.run(_run(options, listener, json_log, open_storage, worker))

        if options.workers > 1:
            workers.supervise(options.workers, listener, work)
        else:
            work(workers.Worker(first=True, ready=lambda: None))


async def _run(
    options: Options,
    listener: socket.socket,
    json_log: Log,
    open_storage: startup.OpenStorage,
    worker: workers.Worker,
) -> None:
    url, max_files = url_of(listener, "https" if options.tls else "http"), raise_file_limit()
    async with AsyncExitStack() as stack:
        demo = configuration = demo_listener = None
        if options.demo:
            if options.tls:  # the gateway calls the demo's provider, and may not trust its own TLS
                demo_listener = stack.enter_context(listen("127.0.0.1", 0))
            demo = Demo(url_of(demo_listener or listener, "http"))
            configuration = Configuration(demo.entries())
        elif worker.first:
            configuration = Configuration.read(options.config)
        started = await stack.enter_async_context(
            startup.start(
                open_storage, options.data_dir, configuration, json_log, worker.metrics_file, demo
            )
        )
        if demo_listener:
            demo_server = Server(started.app)
            await demo_server.listen(demo_listener)
            stack.push_async_callback(demo_server.drain, 0)

        services = started.services
        server = Server(started.app, options.tls, options.trusted_proxies, max_files)
        signals = _Signals(server, services, options)
        await server.listen(listener)
        worker.ready()
        if worker.first:
            print(welcome.banner(services, url, started.keys, options.demo), flush=True)
        gc.freeze()  # objects made at start-up live until the end, so collections can skip them
        gc.set_threshold(*GC_THRESHOLDS)
        gc.enable()
        return_large_blocks()
        sys.setswitchinterval(0.001)  # the loop waits this long for a busy thread, at each I/O call
        await signals.stopping.wait()
        services.draining = True
        await server.drain(services.config_store.snapshot.settings.drain_seconds)


class _Signals:
    """Turns signals into a drain, an immediate stop or a reload of the config file."""

    def __init__(self, server: Server, services: Services, options: Options) -> None:
        self.stopping = asyncio.Event()
        self._server = server
        self._services = services
        self._options = options
        self._reloads: set[asyncio.Task[None]] = set()

        loop = asyncio.get_running_loop()
        handlers = {"SIGINT": self._stop, "SIGTERM": self._stop, "SIGHUP": self._begin_reload}
        if self._options.workers > 1:
            # A worker can get one SIGTERM twice: from its parent, and with its process group.
            handlers = {
                "SIGTERM": self.stopping.set,
                "SIGQUIT": self._stop,
                "SIGHUP": self._begin_reload,
            }
        for name, handler in handlers.items():
            if number := getattr(signal, name, None):
                signal.signal(number, lambda *_, act=handler: loop.call_soon_threadsafe(act))

    def _stop(self) -> None:
        if self.stopping.is_set():  # a second signal cancels the running requests
            self._server.force_exit = True
        self.stopping.set()

    def _begin_reload(self) -> None:
        if self._options.config and not self._options.demo:
            self._reloads.add(task := asyncio.create_task(self._reload()))
            task.add_done_callback(self._reloads.discard)

    async def _reload(self) -> None:
        try:
            configuration = await asyncio.to_thread(Configuration.read, self._options.config)
            classifier = await asyncio.to_thread(configuration.classifier)
            await configuration.apply(self._services.config_store)
        except (SetupError, StoreUnavailable) as error:
            log.error("The configuration was not changed: %s", error)
        else:
            self._services.classifier = classifier
            self._services.encoder = configuration.encoder(self._services.encoder)
            log.warning("The configuration was read again from %s.", configuration.file)


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()
