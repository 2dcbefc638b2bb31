"""The Processing provider. It loads inside QGIS, so it imports no numerical or GIS library."""
