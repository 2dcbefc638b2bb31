"""Measurements of accuracy and speed. docs/accuracy.md and docs/speed.md hold their results."""
