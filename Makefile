PYTHON ?= python3
QGIS_VERSION ?= 3.44
QGIS_ENV ?= $(CURDIR)/.qgis
DATA ?= $(AFTERMAP_TEST_DATA)
RECIPE ?= bundled
START := $(if $(filter bundled,$(RECIPE)),0.4.0,0.3.0)

ENGINE := $(CURDIR)/.venv/bin/python
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/aftermap
# QGIS and mypy name a package after its folder, so they reach this checkout through a link called aftermap.
LINKS := $(CACHE)/checkouts/$(firstword $(shell pwd | cksum))
# PROJ_NETWORK comes last, since activating the environment turns it on.
IN_QGIS := QT_QPA_PLATFORM=offscreen AFTERMAP_PYTHON="$(ENGINE)" QGIS_PLUGINPATH="$(LINKS)" \
	PYTHONPATH="$(LINKS)" micromamba run -p "$(QGIS_ENV)" env PROJ_NETWORK=OFF
NEEDS_DATA = @test -d "$(DATA)" || { echo "Name the labelled imagery: make $@ DATA=folder"; exit 2; }

.PHONY: real-benchmark setup engine qgis link lint test test-quick test-engine test-qgis demo accuracy adaptation-benchmark benchmark landslide-model
.PHONY: deliver-benchmark outline-benchmark verdicts-benchmark zip lock strings test-qgis-3.34 test-windows desktop-test desktop-benchmark
.PHONY: screening-benchmark deliveries-benchmark cloud-model band-order-model
.PHONY: interfaces-benchmark imagery-benchmark scale-benchmark gpu-benchmark damage-model damage-unseen damage-accuracy damage-benchmark

setup: engine qgis

engine: .venv/.installed link

.venv/.installed: pyproject.toml requirements.txt requirements-dev.txt
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet -r requirements-dev.txt -e .
	touch $@

qgis: link
	@test -f "$(QGIS_ENV)/.installed" || { \
		micromamba create --yes -p "$(QGIS_ENV)" --override-channels -c conda-forge qgis=$(QGIS_VERSION) pytest pip && \
		"$(QGIS_ENV)/bin/python" -m pip install --quiet pytest-qgis hypothesis && touch "$(QGIS_ENV)/.installed"; }

link:
	@mkdir -p "$(LINKS)" && ln -sfn "$(CURDIR)" "$(LINKS)/aftermap"

lint: engine
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	cd "$(LINKS)" && "$(ENGINE)" -m mypy --config-file aftermap/pyproject.toml -p aftermap

test: test-engine test-qgis

test-engine: engine
	.venv/bin/pytest tests/core tests/models tests/engine tests/packaging $(ARGS)

test-qgis: setup
	$(IN_QGIS) pytest tests/processing_provider tests/plugin $(ARGS)

# The tests that train nothing and need no public model.
QUICK_ENGINE := core models/test_calibration.py models/test_sampler.py engine/vector/test_polygons.py \
	engine/raster/test_stack.py engine/output/test_outputs.py engine/damage/test_shapes.py \
	engine/damage/test_evaluation.py engine/landslides/test_evaluation.py engine/landslides/test_filters.py \
	engine/test_release_0_3_0.py
QUICK_QGIS := plugin/test_qt6.py plugin/test_release_0_3_0.py plugin/test_third_product.py \
	processing_provider/test_sample.py processing_provider/report/test_situation_report.py

test-quick: setup
	AFTERMAP_TEST_DATA= HF_HUB_OFFLINE=1 .venv/bin/pytest $(addprefix tests/,$(QUICK_ENGINE)) $(ARGS)
	$(IN_QGIS) pytest $(addprefix tests/,$(QUICK_QGIS)) $(ARGS)

test-qgis-3.34:
	$(MAKE) test-qgis QGIS_VERSION=3.34 QGIS_ENV="$(CURDIR)/.qgis-3.34"

test-windows: engine
	"$(ENGINE)" -m aftermap.tests.windows.wine "$(CACHE)/wine" $(ARGS)

desktop-test: zip setup
	"$(ENGINE)" -m aftermap.tests.desktop.run $(ARGS)

desktop-benchmark: zip setup
	"$(ENGINE)" -m aftermap.benchmarks.speed.desktop $(ARGS)

zip: engine
	"$(ENGINE)" -m aftermap.tools.package_plugin dist/aftermap.zip

lock: engine
	"$(ENGINE)" -m aftermap.tools.lock_engine

strings: engine
	"$(ENGINE)" -m aftermap.tools.collect_strings resources/i18n/aftermap_$(or $(LOCALE),$(error Name the language: make strings LOCALE=es)).ts

demo: setup
	mkdir -p demo
	$(if $(IMAGE),,"$(ENGINE)" -m aftermap.tests.support.synthetic demo/synthetic.tif)
	$(IN_QGIS) python -m aftermap.tools.demo "$(or $(IMAGE),demo/synthetic.tif)" demo

accuracy: engine
	$(NEEDS_DATA)
	"$(ENGINE)" -m aftermap.benchmarks.accuracy "$(DATA)" $(if $(MODEL),--model "$(MODEL)") $(ARGS)

# Earlier releases' models. The bundled recipes start from 0.4.0's. Several `train` sets are new to 0.3.0's.
build/0.3.0/%:
	mkdir -p $@
	git archive 3df267c:resources/models/$* | tar -x -C $@

build/0.4.0/%:
	mkdir -p $@
	git archive ffc0d81:resources/models/$* | tar -x -C $@

adaptation-benchmark: engine build/0.3.0/landslide
	$(NEEDS_DATA)
	"$(ENGINE)" -m aftermap.benchmarks.adaptation "$(DATA)" build/0.3.0/landslide $(ARGS)

imagery-benchmark: engine
	$(NEEDS_DATA)
	"$(ENGINE)" -m aftermap.benchmarks.imagery "$(DATA)" $(ARGS)

screening-benchmark: engine
	$(NEEDS_DATA)
	"$(ENGINE)" -m aftermap.benchmarks.screening "$(DATA)" $(ARGS)

deliveries-benchmark: engine
	$(NEEDS_DATA)
	"$(ENGINE)" -m aftermap.benchmarks.speed.deliveries "$(DATA)" $(ARGS)

cloud-model: engine
	$(NEEDS_DATA)
	"$(ENGINE)" -m aftermap.recipes.clouds "$(DATA)" $(ARGS)

band-order-model: engine
	$(NEEDS_DATA)
	"$(ENGINE)" -m aftermap.recipes.band_order "$(DATA)" $(ARGS)

real-benchmark: engine
	$(NEEDS_DATA)
	"$(ENGINE)" -m aftermap.benchmarks.speed.real "$(DATA)"

benchmark: engine build/geoai/.installed
	"$(ENGINE)" -m aftermap.benchmarks.speed.generated --geoai "$(CURDIR)/build/geoai/bin/python" $(if $(DATA),--data "$(DATA)")

# A peer, in an environment of its own that borrows the engine's torch.
build/geoai/.installed:
	"$(ENGINE)" -m venv build/geoai
	echo "$(CURDIR)"/.venv/lib/python*/site-packages > "$$(echo build/geoai/lib/python*/site-packages)/engine.pth"
	build/geoai/bin/python -m pip install --quiet geoai-py==0.40.1
	touch $@

interfaces-benchmark: setup
	$(NEEDS_DATA)
	$(IN_QGIS) python -m aftermap.benchmarks.speed.interfaces "$(DATA)" $(ARGS)

deliver-benchmark: engine
	"$(ENGINE)" -m aftermap.benchmarks.speed.deliver $(ARGS)

scale-benchmark: engine
	"$(ENGINE)" -m aftermap.benchmarks.speed.scale $(ARGS)

gpu-benchmark: engine
	"$(ENGINE)" -m aftermap.benchmarks.speed.gpu

build/tiles/.prepared: | engine
	$(NEEDS_DATA)
	"$(ENGINE)" -m aftermap.recipes.prepare "$(DATA)" build/tiles
	touch $@

landslide-model damage-model: %-model: build/tiles/.prepared build/$(START)/%
	"$(ENGINE)" -m aftermap.recipes.$* build/tiles build/models/$*-$(RECIPE) --recipe $(RECIPE) --start build/$(START)/$*

damage-accuracy: engine
	$(NEEDS_DATA)
	"$(ENGINE)" -m aftermap.benchmarks.damage_accuracy "$(DATA)" $(ARGS)

verdicts-benchmark: engine
	$(NEEDS_DATA)
	"$(ENGINE)" -m aftermap.benchmarks.verdicts "$(DATA)" $(if $(MODEL),--model "$(MODEL)") $(ARGS)

damage-unseen: engine
	$(NEEDS_DATA)
	"$(ENGINE)" -m aftermap.benchmarks.damage_unseen "$(DATA)" $(if $(MODEL),--model "$(MODEL)") $(ARGS)

outline-benchmark: engine
	$(NEEDS_DATA)
	"$(ENGINE)" -m aftermap.benchmarks.click_outlines "$(DATA)" $(ARGS)

damage-benchmark: engine
	$(NEEDS_DATA)
	"$(ENGINE)" -m aftermap.benchmarks.speed.ubdd "$(DATA)"
