# What .ci/run cannot reach: real Windows, macOS, and QGIS 4.
name: platforms

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

# The checkout is named aftermap, since Python and QGIS name the package after its folder.
defaults:
  run:
    shell: bash
    working-directory: aftermap

jobs:
  engine:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    env:
      PYTHONUTF8: "1"
    steps:
      - uses: actions/checkout@v5
        with:
          path: aftermap
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install -r requirements-dev.txt -e .
      - run: python -m pytest tests/core tests/models tests/engine/{damage,landslides,raster,vector}

  # The one-click set-up with the real downloads, and then both mapping jobs with their defaults.
  set-up:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    env:
      PYTHONUTF8: "1"
      QT_QPA_PLATFORM: offscreen
      QGIS_PLUGINPATH: ${{ github.workspace }}
      AFTERMAP_ENGINE_FOLDER: ${{ github.workspace }}/движок
    defaults:
      run:
        shell: bash -el {0}
        working-directory: aftermap
    steps:
      - uses: actions/checkout@v5
        with:
          path: aftermap
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: qgis
          create-args: --override-channels -c conda-forge qgis=3.44
          init-shell: bash
      - run: |
          qgis_process plugins enable aftermap
          qgis_process --json run aftermap:set_up_engine -- BUILD=cpu > engine.json
          engine=$(python -c "import json; print(json.load(open('engine.json'))['results']['PYTHON'])")
          "$engine" -I launch.py tests.support.synthetic scene.tif
          qgis_process run aftermap:map_landslides -- INPUT=scene.tif OUTPUT=TEMPORARY_OUTPUT
          "$engine" -I launch.py tests.support.town .
          qgis_process run aftermap:assess_damage -- PRE=pre.tif POST=post.tif OUTPUT=TEMPORARY_OUTPUT

  qgis-4:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          path: aftermap
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - run: make test-qgis QGIS_VERSION=4
