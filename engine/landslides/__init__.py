"""The landslide jobs."""
