"""The first start: the keys that it makes, and what it tells a newcomer."""

import secrets
import shlex
import shutil
import sys
from dataclasses import dataclass

from sqlalchemy import Connection

from gateway.accounts.keys import digest, new_key
from gateway.config.account_specs import KeyRequest
from gateway.config.entries import Entry, new_entry
from gateway.config.environment import Environment
from gateway.config.snapshot import Entries, Snapshot
from gateway.console import routes as console
from gateway.handler.services import Services
from gateway.store.properties import get_property, set_property

STARTER = "starter"

_REQUEST = """\
  curl -i {url}/v1/chat/completions \\
    -H 'Authorization: Bearer {key}' \\
    -H 'Content-Type: application/json' \\
    -d '{{"model": "auto", "messages": [{{"role": "user", "content": "{prompt}"}}]}}'
"""


@dataclass
class Keys:
    """The admin key's digest, and the text of any key that this start made."""

    admin_digest: str
    admin: str | None = None
    client: str | None = None


async def make_keys(services: Services, user: str | None) -> Keys:
    """`user` gets the first client key. If there is no user at all, `starter` is created."""

    def first_start(connection: Connection) -> tuple[bool, Keys]:
        is_first = get_property(connection, "started") is None
        set_property(connection, "started", "yes")
        if given := Environment().admin_key:
            return is_first, Keys(digest(given))
        if stored := get_property(connection, "admin_digest"):
            return is_first, Keys(stored)
        made = f"tg-admin-{secrets.token_hex(24)}"
        set_property(connection, "admin_digest", digest(made))
        return is_first, Keys(digest(made), made)

    is_first, keys = await services.database.write(first_start)
    key, secret = new_key(user or STARTER, KeyRequest(label="made at the first start"))

    def first_user(entries: Entries) -> list[Entry]:
        if user or entries["users"]:
            return [key] if user else []
        plan = [] if STARTER in entries["plans"] else [new_entry("plans", STARTER, {})]
        return [*plan, new_entry("users", STARTER, {"plan": STARTER}), key]

    if is_first and await services.config_store.change(first_user, "first start"):
        keys.client = secret
    return keys


def banner(services: Services, url: str, keys: Keys, demo: bool) -> str:
    snapshot = services.config_store.snapshot
    lines = [
        "Tallygate is serving.",
        "",
        f"  Base URL   {url}/v1",
        f"  Console    {url}{console.PATH}",
        f"  Portal     {url}{console.PORTAL}",
        f"  Providers  {_providers(snapshot)}",
        *new_keys(keys),
    ]
    if not snapshot.keys_by_digest:
        user = next(iter(snapshot.entries["users"]), "USER")
        lines += ["", "Make an API key:", "", _command(f"keys create {user}", url)]
    elif keys.admin:
        lines += ["", "See what was spent, with the admin key:", "", _command("usage", url)]
    if demo:
        lines += [
            "",
            "DEMO: the providers are simulated, nothing is paid, and the data is thrown away.",
            "Send this four times and watch x-tallygate-model: the plan runs out, and you are",
            "downgraded. Then ask for a haiku, which never needed the dear model:",
        ]
    else:
        lines += ["", "Try it:"]
    prompt = "Prove that the square root of 2 is irrational." if demo else "Say hello."
    request = _REQUEST.format(url=url, key=keys.client or "YOUR_KEY", prompt=prompt)
    return "\n".join([*lines, "", request])


def new_keys(keys: Keys) -> list[str]:
    """The lines that show the keys made at this start, if any."""
    labelled = (("API key  ", keys.client), ("Admin key", keys.admin))
    lines = [f"  {label}  {key}" for label, key in labelled if key]
    return [*lines, "", "Keys are shown this once. Save them now."] if lines else []


def _providers(snapshot: Snapshot) -> str:
    if snapshot.providers:
        count = sum(map(snapshot.is_offered, snapshot.models.values()))
        return f"{', '.join(snapshot.providers)} ({count} model{'' if count == 1 else 's'})"
    if any(entry.from_file for entry in snapshot.entries["settings"].values()):
        return "none yet: with a config file, each needs a [providers.NAME] table and its models"
    return "none yet: set a key such as OPENAI_API_KEY, write a config, or try --demo"


def _command(arguments: str, url: str) -> str:
    """A command to paste. Under `make run` the program is not on the PATH."""
    program = "tallygate" if shutil.which("tallygate") else shlex.quote(sys.argv[0])
    return f"  TALLYGATE_ADMIN_KEY=... {program} {arguments} --url {url}"
