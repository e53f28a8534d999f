"""What outlives a request: configuration, the ledger and encrypted state."""
