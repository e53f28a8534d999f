"""`tallygate import`: a LiteLLM proxy's config, and its keys, users and budgets."""

import os
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any

import typer

from gateway.cli.output import counted, print_note, print_table
from gateway.cli.remote import DEFAULT_PORT, DEFAULT_URL, Admin, Url
from gateway.core.errors import ConfigError

MAX_TABLE_BYTES = 64 * 2**20

imports = typer.Typer(name="import", help="Move here from LiteLLM.", no_args_is_help=True)


@imports.command()
def litellm(
    file: Annotated[Path, typer.Argument(help="LiteLLM's config.yaml.")],
    prices: Annotated[
        Path | None,
        typer.Option(help="LiteLLM's model_prices_and_context_window.json, for missing prices."),
    ] = None,
) -> None:
    """Convert LiteLLM's config to TOML. Omissions and guesses go to standard error."""
    from gateway.app.variables import ignore_own_address
    from gateway.cli.litellm.config import import_config
    from gateway.cli.litellm.listed_prices import is_installed

    # A shell that points clients at the proxy or the gateway must not make that a provider.
    for note in ignore_own_address("127.0.0.1", DEFAULT_PORT):
        print_note(note)
    imported = import_config(file, os.environ, _price_table(prices) if prices else {})
    typer.echo(imported.text.encode(), nl=False)  # UTF-8 in any locale
    for note in imported.notes:
        print_note(note)
    print_note(f"Serves {len(imported.served)} of {counted(len(imported.names), 'model name')}.")
    if any("no price is known" in note for note in imported.notes):
        if not prices:
            print_note("--prices takes the missing prices from LiteLLM's own table.")
        if not is_installed():
            print_note("With the extra `prices` installed, genai-prices is searched too.")
    if imported.variables:
        print_note(f"Set these variables: {', '.join(imported.variables)}")


@imports.command("litellm-keys")
def litellm_keys(
    files: Annotated[
        list[Path], typer.Argument(help="The JSON of /key/list, /user/list, /team/list and so on.")
    ],
    service: Annotated[
        list[str] | None, typer.Option(help="The alias of a key that names end users.")
    ] = None,
    groups: Annotated[
        Path | None, typer.Option(help="LiteLLM's config.yaml, for its access groups.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the result without saving it.")
    ] = False,
    url: Url = DEFAULT_URL,
) -> None:
    """Import LiteLLM's keys, users, teams and budgets into a running gateway."""
    from gateway.cli.litellm.accounts import Accounts
    from gateway.cli.litellm.export import read_export
    from gateway.cli.litellm.key_models import KeyModels, read_groups
    from gateway.cli.litellm.limits import PLAN_PREFIX, plan_name
    from gateway.cli.litellm.writing import Writer

    export, admin = read_export(files), Admin(url)
    models = KeyModels(admin, read_groups(groups) if groups else {})
    accounts = Accounts(export, models, service or [])
    for note in accounts.notes():
        print_note(note)
    if dry_run:
        keys: defaultdict[str, list[str]] = defaultdict(list)
        for key in accounts.keys:
            limits = plan_name({"limits": key.body["limits"]}).removeprefix(PLAN_PREFIX)
            keys[key.user].append(
                key.body["label"] + (f" ({limits})" if key.body["limits"] else "")
            )
        rows = [{"user": name, "keys": keys[name]} | user for name, user in accounts.users.items()]
        return print_table(rows, ("user", "parent", "plan", "keys"))
    writer = Writer(admin)
    writer.write(accounts)
    done = writer.done
    users = counted(done["users"], "user")
    print(f"Imported {done['keys']} of {counted(len(export.keys), 'key')}, and {users}.")
    if done["refused"]:
        raise typer.Exit(1)


def _price_table(path: Path) -> dict[str, Any]:
    from catalog.sync.documents import decode
    from gateway.config.files import read_text

    try:
        table = decode(read_text(path, MAX_TABLE_BYTES).encode(), ValueError)
    except ValueError as error:
        raise ConfigError("", str(error), str(path)) from None
    rows = table.values() if isinstance(table, dict) else ()
    if not isinstance(table, dict) or not any("litellm_provider" in str(row) for row in rows):
        raise ConfigError("", "is not LiteLLM's price table", str(path))
    return table
