"""The building damage jobs."""
