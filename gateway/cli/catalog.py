"""`tallygate catalog sync` and `compare`."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.output import (
    AsJson,
    counted,
    print_json,
    print_table,
)
from gateway.cli.remote import (
    DEFAULT_URL,
    Admin,
    Url,
    admin_key,
)
from gateway.core.errors import SetupError

if TYPE_CHECKING:
    from catalog.schema import ShippedModel
    from catalog.sync import Source

MAX_SOURCE_BYTES = 64 * 2**20
LITELLM_TABLE = (
    "https://raw.githubusercontent.com/BerriAI/litellm/main/model_prices_and_context_window.json"
)

catalog = typer.Typer(name="catalog", help="Keep shipped prices up to date.", no_args_is_help=True)


@catalog.command()
def sync(
    source: Annotated[
        str, typer.Argument(help="genai-prices, or a models.dev api.json as a file or URL.")
    ] = "genai-prices",
    apply: Annotated[bool, typer.Option("--apply", help="Make the changes.")] = False,
    older: Annotated[
        bool, typer.Option("--older", help="Include figures that are older than the catalog's.")
    ] = False,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Show or apply a source's updates to the catalog. Your own values are never changed."""
    from catalog.sync import diff, from_models_dev, shipped

    read = _read(source, from_models_dev)
    current = _in_force(url) if apply or admin_key() else shipped()
    found = diff(current, read)
    changes = [change for change in found if older or not change.older]
    if apply and changes:
        models = {}
        for change in changes:
            # Dated no earlier than ours, or the shipped figures would win again.
            as_of = max(change.model.as_of, current[change.key].as_of).isoformat()
            models[change.key] = change.model.model_dump(mode="json", exclude_unset=True)
            models[change.key]["as_of"] = as_of
        Admin(url).call("PATCH", "/catalog", {"models": models})

    rows = [
        {"model": change.key, "field": field, "old": old, "new": new}
        for change in changes
        for field, old, new in change.fields
    ]
    skipped = len(found) - len(changes)
    if as_json:
        summary = {"applied": apply, "older": skipped, "not_in_catalog": list(read.unshipped)}
        return print_json({"changes": rows} | summary)
    if rows:
        print_table(rows, ("model", "field", "old", "new"))
    outcome = "changed" if apply else "would change; --apply does it"
    print(f"{counted(len(changes), 'model')} {outcome}.")
    if skipped:
        print(f"{skipped} more differ, by figures older than ours; --older takes those too.")
    print(f"The source has {counted(len(read.unshipped), 'model')} that the catalog does not.")


@catalog.command()
def compare(
    litellm: Annotated[
        str, typer.Option(help="LiteLLM's price table, as a file or URL.", show_default="GitHub's")
    ] = LITELLM_TABLE,
    show_all: Annotated[
        bool, typer.Option("--all", help="Include differences that the catalog already explains.")
    ] = False,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """List where genai-prices or LiteLLM disagrees with the catalog, and fail if either does."""
    from catalog.sync import disagreements, from_litellm, shipped, shipped_rulings

    sources = [_read(source, from_litellm) for source in ("genai-prices", litellm)]
    models, rulings = _in_force(url) if admin_key() else shipped(), shipped_rulings()
    found = [each for source in sources for each in disagreements(models, source, rulings)]
    unexplained = [each for each in found if not each.why_ours_stands]
    rows = [asdict(each) for each in (found if show_all else unexplained)]
    priced = [key for key, model in models.items() if model.price.input]
    listings = {key: sum(key in source.entries for source in sources) for key in priced}
    in_one, in_neither = ([key for key in priced if listings[key] == n] for n in (1, 0))
    explained = len(found) - len(unexplained)
    if as_json:
        summary = {"explained": explained, "in_one_source": in_one, "in_no_source": in_neither}
        print_json({"disagreements": rows} | summary)
    else:
        if rows:
            columns = ("model", "field", "ours", "theirs", "source")
            print_table(rows, (*columns, "why_ours_stands") if show_all else columns)
        names = " and ".join(source.name for source in sources)
        print(f"{counted(len(unexplained), 'disagreement')} with {names}.")
        if explained and not show_all:
            print(f"On {explained} more, the catalog says why its figure stands; --all shows them.")
        print(
            f"Of {counted(len(priced), 'model')}, {len(in_one)} are in one source only, "
            f"and {len(in_neither)} in neither."
        )
    if unexplained:
        raise typer.Exit(1)


def _in_force(url: str) -> dict[str, "ShippedModel"]:
    from catalog.schema import ShippedModel

    models = Admin(url).call("GET", "/catalog")["models"]
    return {name: ShippedModel.model_validate(model) for name, model in models.items()}


def _read(source: str, parse: Callable[[bytes], "Source"]) -> "Source":
    from catalog.sync import from_genai_prices

    try:
        if source == "genai-prices":
            return from_genai_prices()
        if source.startswith(("http://", "https://")):
            return parse(_download(source))
        with Path(source).open("rb") as file:
            return parse(_bounded(file.read(MAX_SOURCE_BYTES + 1)))
    except (ImportError, OSError, ValueError) as error:
        raise SetupError(f"{source}: {error}") from None


def _download(url: str) -> bytes:
    import httpx

    from gateway.core.tls import tls_context

    data = bytearray()
    try:
        with httpx.stream(
            "GET", url, follow_redirects=True, timeout=30, verify=tls_context()
        ) as response:
            for chunk in response.raise_for_status().iter_bytes():
                data += chunk
                if len(data) > MAX_SOURCE_BYTES:
                    break
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise ValueError(str(error).partition("\n")[0]) from None
    return _bounded(bytes(data))


def _bounded(data: bytes) -> bytes:
    if len(data) > MAX_SOURCE_BYTES:
        raise ValueError(f"is larger than {MAX_SOURCE_BYTES} bytes")
    return data
