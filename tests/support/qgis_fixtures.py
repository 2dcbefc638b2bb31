"""Fixtures for every test that runs in QGIS's Python."""

import gc
import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from aftermap import classFactory
from aftermap.models.damage.ubdd.hub_models import DEFAULTS, folder_name
from aftermap.tests.support.engine_mirror import card, home, mirror, published, servers  # noqa: F401
from osgeo import gdal
from qgis.core import (
    QgsApplication,
    QgsNetworkAccessManager,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProject,
    QgsSettings,
)
from qgis.PyQt import sip
from qgis.PyQt.QtNetwork import QSslCertificate

ENGINE = os.environ["AFTERMAP_PYTHON"]
# pytest-qgis keeps its profile from run to run, and a certificate that a test trusted must not stay in it.
AUTHORITIES = tempfile.TemporaryDirectory()
os.environ["QGIS_AUTH_DB_DIR_PATH"] = AUTHORITIES.name

SCENES = """
import sys, cv2, numpy
from pathlib import Path
from aftermap.tests.support.scenery import landslide_scene, with_cloud
from aftermap.tests.support.synthetic import write_raster
folder, rgb = Path(sys.argv[1]), landslide_scene(768, seed=1)[0]
write_raster(folder / "hills.tif", rgb)
write_raster(folder / "earlier.tif", (rgb * 0.8 + 30).astype("uint8"))
write_raster(folder / "wrong_crs.tif", rgb, crs="EPSG:2992")
write_raster(folder / "bgrn.tif", rgb[..., [2, 1, 0, 1]].astype("uint16"))
write_raster(folder / "cloudy.tif", with_cloud(rgb, puff=400)[0])
write_raster(folder / "big.tif", numpy.tile(rgb, (7, 7, 1)))
write_raster(folder / "half_grey.tif", numpy.where(numpy.arange(768)[:, None] < 384, rgb, 77))
cv2.imwrite(str(folder / "picture.png"), rgb)
"""


@pytest.fixture(scope="session")
def scenes(in_engine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scènes 滑坡")
    in_engine(SCENES, folder)
    return folder


@pytest.fixture(scope="session", autouse=True)
def plugin(qgis_processing, qgis_iface):
    plugin = classFactory(qgis_iface)
    plugin.initGui()
    yield plugin
    plugin.unload()


@pytest.fixture
def project(monkeypatch):
    # pytest-qgis's stand-in interface has no layer tree view for Processing to load results into.
    monkeypatch.setattr("processing.gui.Postprocessing.iface", None, raising=False)
    yield QgsProject.instance()
    QgsProject.instance().clear()


@pytest.fixture
def context(project):
    context = QgsProcessingContext()
    context.setProject(project)
    yield context
    # pytest lets go of the last test's fixtures only after QGIS has exited, when this would crash.
    sip.delete(context)


@pytest.fixture
def feedback():
    return QgsProcessingFeedback()


@pytest.fixture(scope="session", autouse=True)
def no_private_engine(tmp_path_factory):
    """The tests must neither find nor replace an engine that the developer has set up."""
    os.environ["AFTERMAP_ENGINE_FOLDER"] = str(tmp_path_factory.mktemp("engine"))


@pytest.fixture(scope="session")
def in_engine():
    def run(code, *arguments):
        checkout = {"PYTHONPATH": os.environ["QGIS_PLUGINPATH"]}
        return subprocess.check_output([ENGINE, "-P", "-c", code, *arguments], env=checkout, text=True)

    return run


@pytest.fixture(scope="session")
def qgis_process(tmp_path_factory):
    """Runs an algorithm with the command, and gives its results."""
    profile = {"QGIS_CUSTOM_CONFIG_PATH": str(tmp_path_factory.mktemp("profile"))}
    subprocess.run(["qgis_process", "plugins", "enable", "aftermap"], check=True, env=os.environ | profile)

    def run(algorithm, cwd=None, **parameters):
        command = ["qgis_process", "--json", "run", algorithm, "--", *(f"{k}={v}" for k, v in parameters.items())]
        done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=os.environ | profile)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)["results"]

    return run


@pytest.fixture(scope="session")
def carried_model(private_cache):
    """Files under the name of U-BDD's default model, where the engine looks before it asks the hub."""
    folder = Path(os.environ["AFTERMAP_CACHE"]) / "models" / folder_name(DEFAULTS["features"])
    folder.mkdir(parents=True)
    (folder / "config.json").write_text("{}")
    (folder / "model.safetensors").write_bytes(b"weights")
    return folder


class Server:
    def __init__(self, folder, certificate=()):
        self.folder = folder
        self.reset()
        script = Path(__file__).with_name("loopback_server.py")
        self.process = subprocess.Popen(
            [ENGINE, "-I", script, folder, *certificate], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={}
        )
        self.port = int(self.process.stdout.readline())
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.port}"

    def reset(self, faults=None):
        (self.folder / "faults.json").write_text(json.dumps(faults or {}))
        (self.folder / "requests.log").write_text("")

    @property
    def requests(self):
        return (self.folder / "requests.log").read_text().splitlines()


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """For loopback, signed by nobody but itself."""
    files = [tmp_path_factory.mktemp("tls") / name for name in ("certificate.pem", "key.pem")]
    subject = ["-subj", "/CN=Test office", "-addext", "subjectAltName=IP:127.0.0.1"]
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, "-out", files[0]]
    subprocess.run([*command, "-keyout", files[1]], check=True, capture_output=True)
    return files


@pytest.fixture(scope="session")
def serve(certificate):
    started = []

    def start(folder, tls=False):
        started.append(Server(folder, certificate if tls else ()))
        return started[-1]

    yield start
    for server in started:
        server.process.kill()
        server.process.communicate()


@pytest.fixture
def trust(certificate):
    """Imports the certificate as a user does, in QGIS's certificate manager."""
    manager, (authority,) = QgsApplication.authManager(), QSslCertificate.fromData(certificate[0].read_bytes())

    def rebuild():
        assert manager.rebuildCaCertsCache() and manager.rebuildTrustedCaCertsCache()

    yield lambda: (manager.storeCertAuthority(authority), rebuild())
    for each in manager.databaseCAs():
        assert manager.removeCertAuthority(each)
    rebuild()


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture
def use_proxy():
    def set_in_qgis(port, user="", password=""):
        values = {"Enabled": True, "Type": "HttpProxy", "Host": "127.0.0.1", "Port": port}
        for name, value in {**values, "User": user, "Password": password}.items():
            QgsSettings().setValue(f"proxy/proxy{name}", value)
        QgsNetworkAccessManager.instance().setupDefaultProxyAndCache()

    yield set_in_qgis
    QgsSettings().remove("proxy")
    for name in ("GDAL_HTTP_PROXY", "GDAL_HTTP_PROXYUSERPWD"):  # QGIS sets these, and never clears them.
        gdal.SetConfigOption(name, None)
    QgsNetworkAccessManager.instance().setupDefaultProxyAndCache()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown(nextitem):
    """QGIS exits after the last test, and collecting the Qt objects that are left would then crash."""
    if nextitem is None:
        gc.disable()


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_sessionfinish(session):
    """Leave with the tests' own status, once it is reported.

    QGIS has exited by then, and Python's clean-up of the Qt objects that pytest still holds can crash.
    """
    yield
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(session.exitstatus)
