"""QGIS's proxy and certificates, as the variables that the engine's GDAL and model downloads read."""

from __future__ import annotations

from pathlib import Path
from urllib.parse import quote, urlsplit
from urllib.request import getproxies

from qgis.core import QgsApplication, QgsNetworkAccessManager, QgsProcessingUtils
from qgis.PyQt.QtNetwork import QNetworkProxy

from ..engine.destinations import write_text

_SCHEMES = {
    QNetworkProxy.ProxyType.HttpProxy: "http",
    QNetworkProxy.ProxyType.HttpCachingProxy: "http",
    QNetworkProxy.ProxyType.Socks5Proxy: "socks5h",
}


def network_variables() -> dict[str, str]:
    return _proxy() | _certificates()


def _proxy() -> dict[str, str]:
    manager = QgsNetworkAccessManager.instance()
    proxy = manager.fallbackProxy()
    if manager.useSystemProxy():
        return {f"{scheme}_proxy": address for scheme, address in getproxies().items()}
    if proxy.type() not in _SCHEMES or not proxy.hostName():
        return {}
    login = f"{quote(proxy.user(), safe='')}:{quote(proxy.password(), safe='')}@" if proxy.user() else ""
    address = f"{_SCHEMES[proxy.type()]}://{login}{proxy.hostName()}:{proxy.port()}"
    direct = ",".join(urlsplit(url).hostname or url for url in manager.noProxyList() if url)
    return {"http_proxy": address, "https_proxy": address, "no_proxy": direct}


def _certificates() -> dict[str, str]:
    manager = QgsApplication.authManager()
    if manager.isDisabled() or not (manager.databaseCAs() or manager.extraFileCAs()):
        return {}
    bundle = Path(QgsProcessingUtils.tempFolder()) / "aftermap-authorities.pem"
    write_text(bundle, manager.trustedCaCertsPemText().data().decode())
    return dict.fromkeys(("GDAL_CURL_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"), str(bundle))
