"""The `tallygate` command. Each subcommand imports what it needs when it runs."""

import sys

import typer

from gateway.cli import (
    catalog,
    entries,
    evaluate,
    keys,
    local,
    migrate,
    replay,
    route,
    top,
    train,
    usage,
)
from gateway.config.environment import load_dotenv
from gateway.core.errors import SetupError, StoreDown

app = typer.Typer(
    help="An LLM gateway that routes by task and quota, and keeps exact books.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, keys among them
)
app.command()(local.serve)
app.command()(local.check)
app.command()(local.backup)
app.command()(migrate.migrate)
app.command()(route.route)
app.command()(usage.usage)
app.command()(usage.requests)
app.command()(usage.trace)
app.command()(usage.audit)
app.command()(top.top)
app.command()(replay.replay)
app.command()(train.train)
app.command("eval")(evaluate.evaluate)
for group in (*entries.GROUPS, keys.keys, keys.master_key, catalog.catalog):
    app.add_typer(group)


def main() -> None:
    try:
        load_dotenv()
        app()
    except SetupError as error:
        print(f"tallygate: {error}", file=sys.stderr)
        sys.exit(2)
    except StoreDown as error:
        print(f"tallygate: the database cannot be used: {error}", file=sys.stderr)
        sys.exit(1)
