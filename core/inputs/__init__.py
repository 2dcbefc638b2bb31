"""What can be told of an input without GDAL: its name, its date, its files, and whether it is whole."""
