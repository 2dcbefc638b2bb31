"""How results look when they arrive in the project."""

from __future__ import annotations

from qgis.core import (
    QgsMapLayer,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
    QgsRenderContext,
    QgsVectorLayer,
)

from ...core.products import Product, style_file

# QGIS does not keep a post-processor's Python half alive, and the algorithm is gone before it runs.
_waiting: list[StyleOnLoad] = []


def apply_style(layer: QgsMapLayer, style: str) -> None:
    layer.loadNamedStyle(str(style_file(style)))


def mark_reviewed(layer: QgsVectorLayer, product: Product) -> None:
    """Add the white edge of reviewed features to a style that lacks it, such as release 0.3.0's. Its colours stay."""
    current = QgsVectorLayer("Polygon", "", "memory", QgsVectorLayer.LayerOptions(loadDefaultStyle=False))
    apply_style(current, product.name)
    edge = current.renderer().symbols(QgsRenderContext())[0].symbolLayer(1)
    for symbol in layer.renderer().symbols(QgsRenderContext()) if edge and layer.renderer() else ():
        if symbol.symbolLayerCount() == 1:
            symbol.appendSymbolLayer(edge.clone())


class StyleOnLoad(QgsProcessingLayerPostProcessorInterface):
    def __init__(self, style: str, provenance: str) -> None:
        super().__init__()
        self._style, self._provenance = style, provenance
        self._done = False
        _waiting[:] = [*(each for each in _waiting if not each._done), self]

    def postProcessLayer(
        self, layer: QgsMapLayer, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> None:
        # A GeoPackage carries the style itself, or a later one that the user saved over it.
        if not (".gpkg|" in layer.source().lower() and layer.loadDefaultStyle()[1]):
            apply_style(layer, self._style)
        metadata = layer.metadata()
        metadata.setAbstract(self._provenance)
        layer.setMetadata(metadata)
        self._done = True


def style_on_load(
    context: QgsProcessingContext, source: str, style: str, provenance: str, group: str, height: int
) -> None:
    """Have Processing style, describe and place an output when it loads it. A greater height is nearer the top."""
    if context.willLoadLayerOnCompletion(source):
        details = context.layerToLoadOnCompletionDetails(source)
        details.setPostProcessor(StyleOnLoad(style, provenance))
        details.groupName = group
        details.layerSortKey = height
