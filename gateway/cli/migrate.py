"""`tallygate migrate`: from SQLite to Postgres."""

from gateway.cli.local import DEFAULT_DATA_DIR, DataDir


def migrate(data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Copy a stopped gateway's data to the empty Postgres that TALLYGATE_DATABASE_URL names."""
    from rich.console import Console
    from rich.progress import Progress

    from gateway.app.moving import move_to_postgres
    from gateway.core.money import format_usd
    from gateway.store.keyring import KEY_FILE

    with Progress(console=Console(stderr=True), transient=True) as bar:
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
