"""Builds the objects, owns their lifespan, and serves them."""
