"""What an operator configures, and the immutable snapshot that requests read."""
