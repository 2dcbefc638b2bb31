import subprocess
from xml.etree import ElementTree

from aftermap.processing_provider.provider import AftermapProvider
from qgis.core import QgsProcessingModelAlgorithm
from qgis.PyQt.QtCore import QCoreApplication, QTranslator

COLLECT = "import sys, pathlib, aftermap.tools.collect_strings as tool; tool.write_strings(pathlib.Path(sys.argv[1]))"


def texts(algorithm):
    yield from (algorithm.displayName(), algorithm.shortHelpString(), algorithm.group())
    for parameter in algorithm.parameterDefinitions():
        yield from (parameter.description(), parameter.help())
    yield from (output.description() for output in algorithm.outputDefinitions())


def test_a_translation_reaches_every_text_of_the_toolbox(in_engine, tmp_path):
    source = tmp_path / "aftermap_xx.ts"
    in_engine(COLLECT, source)
    document = ElementTree.parse(source)
    for message in document.iter("message"):
        message.find("translation").text = f"¡{message.findtext('source')}"
        message.find("translation").attrib.clear()
    document.write(source, "utf-8")
    in_engine(COLLECT, source)  # Collecting again keeps the translator's work.
    subprocess.run(["lrelease", "-silent", source], check=True)
    translator = QTranslator()
    assert translator.load(str(source.with_suffix(".qm")))
    QCoreApplication.installTranslator(translator)
    try:
        provider = AftermapProvider()
        provider.refreshAlgorithms()
        algorithms = [each for each in provider.algorithms() if not isinstance(each, QgsProcessingModelAlgorithm)]
        shown = [text for algorithm in algorithms for text in texts(algorithm) if text]
    finally:
        QCoreApplication.removeTranslator(translator)
    assert len(shown) > 100
    assert [text for text in shown if "¡" not in text] == []
