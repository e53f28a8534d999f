"""HTTP in: the routes that operators call."""
