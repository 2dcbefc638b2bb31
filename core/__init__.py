"""What both QGIS and the engine import. Standard library only, on Python 3.9."""
