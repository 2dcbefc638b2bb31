"""CRSs that formats and drivers get wrong, each with a point in it."""

AWKWARD_CRS = {
    "utm in feet": ("+proj=utm +zone=54 +datum=WGS84 +units=us-ft", 1_900_000, 15_500_000),
    "coded feet": ("EPSG:2263", 990_000, 200_000),
    "custom": ("+proj=tmerc +lon_0=101.5 +x_0=480000 +ellps=WGS84", 480_000, 3_000_000),
    "datum shift": ("+proj=utm +zone=54 +ellps=intl +towgs84=100,200,300", 500_000, 4_700_000),
    "compound": ("EPSG:32654+5773", 500_000, 4_700_000),
    "local": ('LOCAL_CS["site",UNIT["foot",0.3048]]', 10, 50),
}
