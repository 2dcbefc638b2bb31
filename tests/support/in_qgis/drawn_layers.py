"""Small layers with known contents, placed where the generated scenes are."""

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsFeature,
    QgsGeometry,
    QgsRectangle,
    QgsVectorLayer,
)

WEST, NORTH, UTM = 480_000, 3_000_000, "EPSG:32648"
BUILDING_FIELDS = "dmg_score:double damage_gra:string area_m2:double det_method:string reviewed:boolean"
LANDSLIDE_FIELDS = "area_m2:double perim_m:double confidence:double det_method:string reviewed:boolean"


def box(east, south, width, height=None):
    """In metres from the scenes' north-west corner."""
    left, top = WEST + east, NORTH - south
    return QgsGeometry.fromRect(QgsRectangle(left, top - (height or width), left + width, top))


def drawn(project, name, fields, rows, crs=UTM, kind="Polygon"):
    """Each row is a geometry in UTM, then its attributes."""
    layer = QgsVectorLayer("&field=".join([f"{kind}?crs={crs}", *fields.split()]), name, "memory")
    transform = QgsCoordinateTransform(QgsCoordinateReferenceSystem(UTM), layer.crs(), project)
    for geometry, *attributes in rows:
        feature = QgsFeature(layer.fields())
        geometry.transform(transform)
        feature.setGeometry(geometry)
        feature.setAttributes(attributes)
        assert layer.dataProvider().addFeature(feature)
    layer.updateExtents()
    return project.addMapLayer(layer)


def buildings(project, rows, crs=UTM):
    """Each row is a score and a grade. They stand 20 m apart, thirty to a street."""
    placed = [
        (box(5 + 20 * (index % 30), 5 + 20 * (index // 30), 10), score, grade, 100.0, "Automatic extraction", False)
        for index, (score, grade) in enumerate(rows)
    ]
    return drawn(project, "Buildings", BUILDING_FIELDS, placed, crs)


def analysed(project, shape, crs=UTM):
    return drawn(project, "Analysed area", "area_m2:double", [(shape, shape.area())], crs)
