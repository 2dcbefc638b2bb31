"""Reading, tracing and comparing polygons."""
