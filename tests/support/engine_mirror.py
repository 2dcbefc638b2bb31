"""The real uv and a real Python, on a mirror on loopback. Tiny wheels stand for the engine's packages."""

import hashlib
import os
import zipfile
from pathlib import Path
from urllib.parse import quote

import pytest
from aftermap.processing_provider.install import engine_pins

ROOT = Path(__file__).parents[2]
UV = Path(os.environ["AFTERMAP_PYTHON"]).with_name("uv")
NUMPY, TORCH = "numpy-1-py3-none-any.whl", "torch-1+cpu-py3-none-any.whl"
PACK_PYTHON = """
import platform, sys, sysconfig, tarfile
from pathlib import Path
base, name = Path(sys.base_prefix), f"cpython-{platform.python_version()}+1-test.tar.gz"
program = Path(sys.executable).resolve()
unwanted = ("test", "site-packages", "dist-packages", "__pycache__", "idlelib", "ensurepip", "config-")
with tarfile.open(Path(sys.argv[1]) / name, "w:gz", compresslevel=0, dereference=True) as archive:
    for alias in ("python3", f"python3.{sys.version_info.minor}"):
        archive.add(program, f"python/bin/{alias}")
    library = Path(sysconfig.get_path("stdlib"))
    wanted = lambda member: None if Path(member.name).name.startswith(unwanted) else member
    archive.add(library, f"python/lib/{library.name}", filter=wanted)
"""


def publish(index, file, members):
    """A wheel, and its project's page. Gives the wheel's path."""
    project, version = file.split("-")[:2]
    folder, about = index / project, f"{project}-{version}.dist-info"
    folder.mkdir(parents=True, exist_ok=True)
    members = members | {
        f"{about}/METADATA": f"Metadata-Version: 2.1\nName: {project}\nVersion: {version}\n",
        f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    members[f"{about}/RECORD"] = "".join(f"{name},,\n" for name in [*members, f"{about}/RECORD"])
    with zipfile.ZipFile(folder / file, "w") as wheel:
        for name, content in members.items():
            wheel.writestr(name, content)
    with (folder / "index.html").open("a") as page:
        print(f'<a href="{quote(file)}#sha256={sha256(folder / file)}">{file}</a>', file=page)
    return folder / file


def sha256(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()


@pytest.fixture(scope="session")
def published(tmp_path_factory, in_engine):
    """The mirror's folder, and the pins of what is in it."""
    folder = tmp_path_factory.mktemp("mirror")
    (folder / "python/1").mkdir(parents=True)
    in_engine(PACK_PYTHON, folder / "python/1")
    uv = publish(folder / "simple", "uv-1-py3-none-any.whl", {"uv-1.data/scripts/uv": UV.read_bytes()})
    numpy = publish(folder / "simple", NUMPY, {"numpy.py": "#" * 5000})
    broken = publish(
        folder / "simple", "shapely-1-py3-none-any.whl", {"shapely.py": "raise OSError('DLL load failed')"}
    )
    folders = publish(folder / "simple", "platformdirs-1-py3-none-any.whl", {"platformdirs.py": ""})
    torch = publish(folder / "torch/cpu", TORCH, {"torch.py": "build = 'cpu'"})
    cuda = publish(folder / "simple", "torch-1-py3-none-any.whl", {"torch.py": "build = 'cuda'"})
    rows = [
        ("linux-cpu,linux-cuda", "python/1", next((folder / "python/1").iterdir())),
        ("linux-cpu,linux-cuda", "packages", uv),
        ("linux-cpu,linux-cuda", "packages", folders),
        ("linux-cpu,linux-cuda,windows-cpu", "packages", numpy),
        ("linux-cuda,windows-cuda,macos", "packages", cuda),
        ("windows-cuda,macos", "packages", broken),
    ]
    pins = "".join(f"{builds} {source} {f.name} {f.stat().st_size} {sha256(f)}\n" for builds, source, f in rows)
    return folder, f"{pins}linux-cpu torch/cpu {TORCH} {torch.stat().st_size}\n"


@pytest.fixture(scope="session")
def servers(serve, published):
    return serve(published[0]), serve(published[0], tls=True)


@pytest.fixture
def card(tmp_path, monkeypatch):
    """Stands in for the driver's own program, whatever card this computer has."""

    def install(answer):
        (tmp_path / "bin").mkdir(exist_ok=True)
        (tmp_path / "bin/nvidia-smi").write_text(f"#!/bin/sh\n{answer}\n")
        (tmp_path / "bin/nvidia-smi").chmod(0o755)

    install("exit 9")
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    return install


@pytest.fixture
def home(tmp_path, monkeypatch):
    folder = tmp_path / "Иван 王 #1 100%" / "aftermap"
    monkeypatch.setenv("AFTERMAP_ENGINE_FOLDER", str(folder))
    monkeypatch.delenv("AFTERMAP_PYTHON")
    return folder


@pytest.fixture
def mirror(servers, published, home, card, trust, tmp_path, monkeypatch):
    plain, secure = servers
    plain.reset()
    trust()
    (tmp_path / "pins.txt").write_text(published[1])
    monkeypatch.setattr(engine_pins, "PINS", tmp_path / "pins.txt")
    monkeypatch.setenv("AFTERMAP_PACKAGE_MIRROR", f"{plain.url}/simple/")
    monkeypatch.setenv("AFTERMAP_PYTHON_MIRROR", f"{plain.url}/python")
    monkeypatch.setenv("AFTERMAP_TORCH_MIRROR", f"{secure.url}/torch")
    return plain


def left_in(home):
    return sorted(path.name for path in home.iterdir())
