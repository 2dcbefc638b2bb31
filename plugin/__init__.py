"""What only the QGIS desktop loads."""
