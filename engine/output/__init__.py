"""Write layers, rasters, reports and model folders without losing anyone's work."""
