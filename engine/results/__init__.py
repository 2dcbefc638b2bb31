"""Jobs that start from a finished result."""
