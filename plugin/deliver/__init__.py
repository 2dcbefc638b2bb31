"""Delivering a result from the desktop: the menu of reports and exports, and measures that need the DEM."""
