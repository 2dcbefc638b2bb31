"""A result as files for people with no GIS."""
