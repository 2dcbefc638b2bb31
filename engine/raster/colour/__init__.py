"""From a raster's bands to a colour photograph."""
