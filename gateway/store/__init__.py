"""Storage: the configuration, the ledger, request history, the blob store and the TTL cache.

It talks to SQLite, and in `shared` to Postgres and Redis. It may import `quota`, `config` and
`core`, and knows nothing of HTTP or providers. `tables` has the schema, and `journal.py` is the
only way in which a running call reaches the ledger.
"""
