"""Pixels that show no ground: cloud and collars."""
