"""HTTP out: the calls to providers, and what is known of their health."""
