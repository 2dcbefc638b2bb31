"""Imagery on a server."""
