"""Finding and loading U-BDD's public models on a computer that is not like the developer's."""

import io
import os
import socket
import subprocess
import sys

import pytest
import sentencepiece
import transformers
from aftermap.core.progress import Progress
from aftermap.models.damage.ubdd import hub
from aftermap.models.damage.ubdd.foundation import read_pretrained


def test_a_download_goes_through_a_socks_proxy(tmp_path):
    code = "from aftermap.models.damage.ubdd.hub import *; locate('some/model', Progress())"
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        proxy.settimeout(120)
        here = f"127.0.0.1:{proxy.getsockname()[1]}"
        settings = {"http_proxy": f"socks5h://{here}", "no_proxy": "", "HF_ENDPOINT": f"http://{here}"}
        environment = os.environ | settings | {"HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0"}
        with subprocess.Popen([sys.executable, "-c", code], env=environment) as client, proxy.accept()[0] as connection:
            greeting = connection.recv(3)
            client.kill()
    assert greeting == b"\x05\x01\x00"


@pytest.mark.parametrize("missing", [None, "preprocessor_config.json", "tokenizer_config.json"])
def test_what_another_program_left_out_of_the_hubs_cache_is_fetched(tmp_path, monkeypatch, missing):
    snapshot = tmp_path / "models--some--model" / "snapshots" / ("a" * 40)
    snapshot.mkdir(parents=True)
    for name in {"config.json", "model.safetensors", "preprocessor_config.json", "tokenizer_config.json"} - {missing}:
        (snapshot / name).write_text('{"text_config": {}}')
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setitem(hub.REVISIONS, "some/model", snapshot.name)
    monkeypatch.setattr(hub, "_download", lambda *_: "fetched")
    assert hub.locate("some/model", Progress()) == ("fetched" if missing else snapshot)


def test_siglips_tokenizer_loads_from_a_folder_that_its_library_cannot_name(tmp_path):
    # What non-ASCII letters do to it on Windows, a name that is not UTF-8 does on Linux.
    folder = tmp_path / ("Иван 王" + "\udce9" * (sys.platform == "linux"))
    folder.mkdir()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["a roof"]),
        model_writer=(model := io.BytesIO()),
        model_type="char",
        normalization_rule_name="identity",
        minloglevel=2,
    )
    (folder / "spiece.model").write_bytes(model.getvalue())
    assert read_pretrained(transformers.SiglipTokenizer, folder).tokenize("roof")[-4:] == list("roof")
