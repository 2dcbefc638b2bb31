"""Geography and files: jobs, rasters, polygons, outputs, the worker and the command."""
