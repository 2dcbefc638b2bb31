import pytest
from aftermap.plugin.forms import Forms
from aftermap.plugin.run.drop_panel import DropPanel
from qgis.core import QgsSettings
from qgis.PyQt import sip


@pytest.fixture
def panel(qgis_iface, project, tmp_path):
    QgsSettings().setValue("aftermap/results_folder", str(tmp_path / "results"))
    qgis_iface.messageBar().clear_messages()
    panel = DropPanel(qgis_iface, project, print, Forms(qgis_iface))
    yield panel
    panel.stop()
    sip.delete(panel)
    QgsSettings().remove("aftermap")
