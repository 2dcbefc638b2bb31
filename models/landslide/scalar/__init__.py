"""SCALAR's label-free adaptation."""
