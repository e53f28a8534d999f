"""Mends for the usual failures of agent loops. No I/O."""
