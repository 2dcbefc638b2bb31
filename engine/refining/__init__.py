"""Improving a result from the verdicts that people gave on a part of it."""
