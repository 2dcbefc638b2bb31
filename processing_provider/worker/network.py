"""QGIS's proxy and certificates, as the variables that the engine's GDAL and model downloads read."""

from __future__ import annotations

import hashlib
from pathlib import Path
from urllib.parse import quote, urlsplit

from qgis.core import QgsApplication, QgsNetworkAccessManager, QgsProcessingUtils
from qgis.PyQt.QtNetwork import QNetworkProxy

from ...core.destinations import write_text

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
        from urllib.request import getproxies  # Slow to import, and this module loads when QGIS starts.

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
    trusted = b"".join(sorted(each.toPem().data() for each in manager.trustedCaCertsCache()))
    # Named for its content, so that a change of trust starts a new worker.
    bundle = Path(QgsProcessingUtils.tempFolder()) / f"aftermap-{hashlib.sha256(trusted).hexdigest()[:12]}.pem"
    if not bundle.exists():
        write_text(bundle, trusted.decode())
    return dict.fromkeys(("GDAL_CURL_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"), str(bundle))
