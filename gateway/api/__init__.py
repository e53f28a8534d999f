"""HTTP in: the routes that clients call."""
