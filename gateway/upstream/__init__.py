"""Calls to providers: the transport, authentication, health and concurrency limits.

Also OCR, the classifier's optional encoder, and discovery of local servers' models.

It may open outbound connections, and import `config`, `core` and `routing`. It never touches a
client's connection or the database.
"""
