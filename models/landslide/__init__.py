"""SCALAR: scale-anchored inference and label-free adaptation."""
