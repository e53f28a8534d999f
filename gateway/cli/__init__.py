"""The `tallygate` command. Each subcommand imports what it needs when it runs.

It may import any package. Commands in `local` open the data directory; those that need a running
gateway use its admin API through `remote`.

A command that fails raises `SetupError` for a mistake in its own input, or `Failure` for an error
from the gateway. `main` turns each into one line and an exit code.
"""

import io
import sys
from collections.abc import Callable
from typing import Annotated, NoReturn

import typer

from gateway.cli import (
    admin_keys,
    calibrate,
    catalog,
    doctor,
    entries,
    evaluate,
    exchange_rates,
    keys,
    litellm,
    local,
    packs,
    replay,
    route,
    statements,
    top,
    train,
    usage,
)
from gateway.cli.output import print_note
from gateway.cli.remote import Failure
from gateway.config.dotenv import load_dotenv
from gateway.core.errors import SetupError, StoreUnavailable

app = typer.Typer(
    help="An LLM gateway that routes by task and quota, and keeps exact books.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, keys among them
)
_PANELS: dict[str, list[Callable[..., None]]] = {
    "Run a gateway": [local.serve, local.check, local.backup, local.migrate],
    "Watch a running one": [
        usage.usage,
        statements.statements,
        usage.requests,
        usage.trace,
        usage.audit,
        top.top,
        doctor.doctor,
    ],
    "Tune routing": [route.route, replay.replay, calibrate.calibrate, train.train],
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
app.command("eval", rich_help_panel="Tune routing")(evaluate.evaluate)
for group in (
    *entries.GROUPS.values(),
    keys.keys,
    packs.packs,
    admin_keys.admin_keys,
    keys.master_key,
    catalog.catalog,
):
    app.add_typer(group, rich_help_panel="Configure a running one")
app.add_typer(exchange_rates.rates, rich_help_panel="Configure a running one")
app.add_typer(litellm.imports, rich_help_panel="Run a gateway")


@app.callback(invoke_without_command=True)
def _options(
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if show_version:
        from importlib.metadata import version

        print(f"tallygate {version('tallygate')}")
        raise typer.Exit


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may not encode a name
    try:
        load_dotenv()
        app()
    except SetupError as error:
        _exit(str(error), 2)
    except Failure as error:
        _exit(str(error), 1)
    except StoreUnavailable as error:
        _exit(f"the database cannot be used: {error}", 1)


def _exit(message: str, code: int) -> NoReturn:
    print_note(f"tallygate: {message}")
    sys.exit(code)
