"""The one rule for every output: Aftermap replaces only what it wrote, and nobody has changed since."""
