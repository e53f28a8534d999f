"""Signing in to the console with OpenID Connect. Only `client` needs the `oidc` extra."""
