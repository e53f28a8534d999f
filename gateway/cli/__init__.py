"""The `tallygate` command. Each subcommand imports what it needs when it runs.

It may import any package. Commands in `local` open the data directory; those that need a running
gateway use its admin API through `remote`.

A command that fails raises `SetupError` for a mistake in its own input, or `Failure` for an error
from the gateway. `main` turns each into one line and an exit code.
"""

import io
import sys
from typing import Annotated, NoReturn

import typer

from gateway.cli import local
from gateway.cli.output import print_note
from gateway.cli.remote import Failure
from gateway.config.dotenv import load_dotenv
from gateway.core.errors import SetupError, StoreUnavailable


def build_app(wanted: str | None = None) -> typer.Typer:
    """If `wanted` is a command, it has only that one, since Typer prepares all that it is given."""
    app = typer.Typer(
        help="An LLM gateway that routes by task and quota, and keeps exact books.",
        callback=_options,
        invoke_without_command=True,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,  # they would print local variables, keys among them
    )
    if wanted == "serve":  # it has no use for the other commands' modules
        app.command()(local.serve)
        return app
    from gateway.cli.commands import PANELS

    every = [(panel, *named) for panel, commands in PANELS.items() for named in commands.items()]
    for panel, name, command in [each for each in every if each[1] == wanted] or every:
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, rich_help_panel=panel)
        else:
            app.command(name, rich_help_panel=panel)(command)
    return app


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
        build_app(*sys.argv[1:2])()
    except SetupError as error:
        _exit(str(error), 2)
    except Failure as error:
        _exit(str(error), 1)
    except StoreUnavailable as error:
        _exit(f"the database cannot be used: {error}", 1)


def _exit(message: str, code: int) -> NoReturn:
    print_note(f"tallygate: {message}")
    sys.exit(code)
