"""Every subcommand, under the heading that `--help` shows it with."""

from collections.abc import Callable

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

PANELS: dict[str, dict[str, Callable[..., None] | typer.Typer]] = {
    "Run a gateway": {
        "serve": local.serve,
        "check": local.check,
        "backup": local.backup,
        "migrate": local.migrate,
        "import": litellm.imports,
    },
    "Watch a running one": {
        "usage": usage.usage,
        "statements": statements.statements,
        "requests": usage.requests,
        "trace": usage.trace,
        "audit": usage.audit,
        "top": top.top,
        "doctor": doctor.doctor,
    },
    "Tune routing": {
        "route": route.route,
        "replay": replay.replay,
        "calibrate": calibrate.calibrate,
        "train": train.train,
        "eval": evaluate.evaluate,
    },
    "Configure a running one": {
        **entries.GROUPS,
        "keys": keys.keys,
        "packs": packs.packs,
        "admin-keys": admin_keys.admin_keys,
        "master-key": keys.master_key,
        "catalog": catalog.catalog,
        "exchange-rates": exchange_rates.rates,
    },
}
