"""Tool calls that a model wrote as text: finding them, reading them and making them real."""
