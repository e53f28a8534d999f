"""What a call costs and whether a plan has room for it. No I/O."""
