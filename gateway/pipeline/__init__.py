"""The one lifecycle that every call to a provider goes through."""
