"""Result layers in QGIS: their contents, styles and wording."""
