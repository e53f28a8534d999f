"""Which model should answer, and why. No I/O."""
