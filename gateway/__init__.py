"""Tallygate. These modules are internal: the public surface is the command and the HTTP API."""
