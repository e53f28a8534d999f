"""The web console: static pages over the admin API."""
