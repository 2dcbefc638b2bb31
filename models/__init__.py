"""Arrays in, arrays out: networks, training and model folders. Knows no CRS."""
