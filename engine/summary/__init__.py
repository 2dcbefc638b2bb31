"""The one place that counts a result: in all, by district or hexagon, and what it hits."""
