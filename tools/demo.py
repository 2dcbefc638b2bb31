"""Runs "Map landslides" in QGIS, and leaves a GeoPackage, a project, a picture of the map and a report."""

from __future__ import annotations

import sys
from pathlib import Path

from qgis.core import (
    QgsApplication,
    QgsMapRendererParallelJob,
    QgsMapSettings,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProject,
    QgsRasterLayer,
    QgsReferencedRectangle,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QSize

from .. import classFactory


class PrintedFeedback(QgsProcessingFeedback):
    def pushInfo(self, text: str) -> None:
        print(text, flush=True)

    pushWarning = pushInfo


def draw(project: QgsProject, imagery: QgsRasterLayer, path: Path) -> None:
    extent = imagery.extent()
    scale = 1400 / max(extent.width(), extent.height())
    settings = QgsMapSettings()
    settings.setLayers(project.layerTreeRoot().layerOrder())
    settings.setDestinationCrs(imagery.crs())
    settings.setOutputSize(QSize(max(1, round(extent.width() * scale)), max(1, round(extent.height() * scale))))
    settings.setExtent(extent.buffered(10 / scale))
    job = QgsMapRendererParallelJob(settings)
    job.start()
    job.waitForFinished()
    job.renderedImage().save(str(path))


def make_demo(image: Path, folder: Path) -> None:
    algorithm = QgsApplication.processingRegistry().createAlgorithmById("aftermap:map_landslides")
    parameters = {"INPUT": str(image), "OUTPUT": str(folder / "landslides.gpkg")}
    context = QgsProcessingContext()
    acceptable, reason = algorithm.checkParameterValues(parameters, context)
    if not acceptable:
        raise QgsProcessingException(reason)
    results, _ = algorithm.run(parameters, context, PrintedFeedback(), catchExceptions=False)

    project = QgsProject.instance()
    imagery = QgsRasterLayer(
        str(image), "Synthetic scene (no real place)" if image == folder / "synthetic.tif" else image.stem
    )
    project.setCrs(imagery.crs())
    for layer in (
        imagery,
        QgsVectorLayer(results["ANALYSED_AREA"], "Analysed area"),
        QgsVectorLayer(results["OUTPUT"], "Landslides"),
    ):
        project.addMapLayer(layer, False)
        project.layerTreeRoot().insertLayer(0, layer)
    project.viewSettings().setDefaultViewExtent(QgsReferencedRectangle(imagery.extent(), imagery.crs()))
    project.write(str(folder / "landslides.qgz"))
    draw(project, imagery, folder / "landslides.png")
    context.setProject(project)
    report = QgsApplication.processingRegistry().createAlgorithmById("aftermap:situation_report")
    parameters = {"INPUT": results["OUTPUT"], "OUTPUT": str(folder / "landslides.pdf")}
    report.run(parameters, context, PrintedFeedback(), catchExceptions=False)
    print(f"Mapped {imagery.name()}. See landslides.gpkg, .qgz, .png and .pdf in {folder}")
    project.clear()


def main() -> str | None:
    application = QgsApplication([], False)
    application.initQgis()
    plugin = classFactory(None)
    plugin.initProcessing()
    try:
        make_demo(Path(sys.argv[1]).expanduser().resolve(), Path(sys.argv[2]).resolve())
    except QgsProcessingException as error:
        return str(error)
    finally:
        plugin.unload()
        application.exitQgis()
    return None


if __name__ == "__main__":
    sys.exit(main())
