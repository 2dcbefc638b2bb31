"""Setting up the private engine."""
