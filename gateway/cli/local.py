"""The commands that work on this machine's files, not over the admin API."""

import gc
import os
from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.output import progress
from gateway.cli.remote import DEFAULT_PORT
from gateway.core.errors import ConfigError, SetupError

Config = Annotated[
    Path | None,
    typer.Option(
        help="The TOML file. Default: TALLYGATE_CONFIG, or tallygate.toml if it is there."
    ),
]
DataDir = Annotated[
    Path | None,
    typer.Option(
        help="The folder for the database. Default: TALLYGATE_DATA_DIR, or tallygate-data."
    ),
]


def serve(
    config: Config = None,
    data_dir: DataDir = None,
    host: Annotated[
        str, typer.Option(help="The address to listen on; 0.0.0.0 serves other machines too.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=0, max=65_535, help="The port to listen on; 0 picks a free one.")
    ] = DEFAULT_PORT,
    workers: Annotated[
        int, typer.Option(min=1, help="How many processes to run. Several need Postgres and Redis.")
    ] = 1,
    ssl_certfile: Annotated[
        Path | None, typer.Option(help="Serve HTTPS with this PEM certificate chain.")
    ] = None,
    ssl_keyfile: Annotated[
        Path | None,
        typer.Option(help="The certificate's private key, if it is in a separate file."),
    ] = None,
    forwarded_allow_ips: Annotated[
        str, typer.Option(help="Proxies whose X-Forwarded-For is trusted: addresses or networks.")
    ] = "127.0.0.1,::1",
    demo: Annotated[
        bool, typer.Option("--demo", help="Serve simulated providers, at no cost.")
    ] = False,
    demo_if_empty: Annotated[bool, typer.Option("--demo-if-empty", hidden=True)] = False,
) -> None:
    """Run the gateway."""
    gc.disable()  # until it serves, because start-up makes little garbage
    # Looking for them reads every package's metadata, and one would be shown the providers' keys.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    from gateway.app.allocator import use_one_heap
    from gateway.app.certificates import loading_certificates

    use_one_heap()
    with loading_certificates():
        from gateway.app.configuration import Configuration
        from gateway.app.listener import load_tls, parse_trusted_proxies
        from gateway.app.serve import Options, serve
        from gateway.config.environment import Environment

    if demo and config:
        raise SetupError("--demo brings its own configuration, so leave out --config.")
    environment = Environment()
    options = Options(
        config=config or environment.config_file(),
        data_dir=data_dir or environment.data_dir,
        host=host,
        port=port,
        workers=workers,
        demo=demo,
        tls=load_tls(ssl_certfile, ssl_keyfile),
        trusted_proxies=parse_trusted_proxies(forwarded_allow_ips),
    )
    if demo_if_empty and not (options.data_dir.exists() or environment.database_url):
        options.demo = demo or not Configuration.read(options.config).entries
    serve(options)


def check(config: Config = None) -> None:
    """Validate a configuration, and print it with its defaults and without secrets."""
    import msgspec

    from catalog import utc_today
    from gateway.app import variables
    from gateway.app.configuration import Configuration
    from gateway.config.dead_settings import all_dead_settings
    from gateway.config.environment import Environment
    from gateway.config.notices import notices
    from gateway.config.snapshot import Snapshot
    from gateway.config.views import show_all
    from gateway.core import codec

    configuration = Configuration.read(config or Environment().config_file())
    configuration.classifier()
    try:
        snapshot = Snapshot(os.environ).apply(configuration.entries)
    except ConfigError as error:
        raise configuration.with_file(error) from None
    typer.echo(msgspec.json.format(codec.encode(show_all(snapshot))))  # UTF-8 in any locale
    # Fits are in the database, which this does not read.
    for notice in (each for each in notices(snapshot, utc_today()) if each.code != "fit"):
        typer.echo(f"Warning: {notice.message}", err=True)
    for warning in all_dead_settings(snapshot):
        typer.echo(f"Warning: {warning}", err=True)
    for server in snapshot.local_servers:
        typer.echo(f"Note: {server.name} is asked for its models when the gateway runs.", err=True)
    for note in variables.notes(snapshot):
        typer.echo(f"Note: {note}", err=True)


def backup(
    target: Annotated[Path, typer.Argument(help="The file to write; it must not exist.")],
    data_dir: DataDir = None,
) -> None:
    """Copy the database safely, even while the gateway runs."""
    from gateway.config.environment import Environment
    from gateway.store.database import DATABASE_FILE
    from gateway.store.sqlite import back_up

    environment = Environment()
    source = (data_dir or environment.data_dir) / DATABASE_FILE
    if environment.database_url:
        raise SetupError("TALLYGATE_DATABASE_URL is set. Back up Postgres with pg_dump.")
    if not source.is_file():
        raise SetupError(f"There is no database at {source}. See --data-dir.")
    target = target / DATABASE_FILE if target.is_dir() else target
    if target.exists():
        raise SetupError(f"{target} exists already, and is left as it is.")
    try:
        rows = back_up(source, target)
    except OSError as error:
        raise SetupError(f"{target} cannot be written: {error.strerror}") from None
    print(f"Copied {rows} ledger rows to {target}. Its secrets need the master key, kept apart.")


def migrate(data_dir: DataDir = None) -> None:
    """Copy a stopped gateway's data to the empty Postgres that TALLYGATE_DATABASE_URL names."""
    from gateway.app.migrate import move_to_postgres
    from gateway.config.environment import Environment
    from gateway.core.money import format_usd
    from gateway.store.keyring import KEY_FILE

    data_dir = data_dir or Environment().data_dir
    with progress() as bar:
        task = bar.add_task("Copying", total=None)
        copied = move_to_postgres(
            data_dir, lambda done, total: bar.update(task, completed=done, total=total)
        )
    ledger, key_file = copied["ledger"], data_dir / KEY_FILE
    master = f"the text of {key_file}" if key_file.exists() else "what it was"
    print(
        f"Copied and verified {len(copied)} tables. The ledger has {ledger['rows']} rows, "
        f"which charge ${format_usd(ledger['cost'])}, as before.\n"
        f"To serve from Postgres, set TALLYGATE_MASTER_KEY to {master}, and set "
        "TALLYGATE_ADMIN_KEY and TALLYGATE_REDIS_URL."
    )
