"""The drop panel, and the runs that it starts."""
