PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q

.PHONY: demo demo-matrix test test-slow test-hermes-next test-tam test-matrix test-model test-browser chaos chaos-seeds chaos-kills soak release-data bench bench-check bench-atalk lint types package-link pins

demo: .venv/ready
	$(BIN)/troupe demo

demo-matrix: .venv/ready .venv-synapse/ready
	PYTHONPATH=tests $(BIN)/python -m lab.demo $(if $(filter-out 0,$(KEEP)),--keep) \
		$(if $(MODEL_URL),--model-url '$(MODEL_URL)') $(if $(MODEL),--model '$(MODEL)')

test: .venv/ready
	$(PYTEST) -n 2 --dist loadfile
	@command -v bwrap >/dev/null || echo "bubblewrap is not installed, so the sandbox's tests were skipped."

test-slow: .venv/ready .venv-analysis/ready
	$(PYTEST) -n 2 --dist loadfile -m '(slow or lengthy) and not tam and not matrix and not model'

test-hermes-next: .venv/ready .venv-next/ready .venv-analysis/ready
	TROUPE_TEST_HERMES=$(CURDIR)/.venv-next/bin/hermes $(PYTEST) -n 2 --dist loadfile -m 'gateway and not slow and not tam and not matrix and not model and not browser'

test-tam: .venv/ready .venv-tam/ready .tools/embedder/ready
	TROUPE_TEST_TAM=$(CURDIR)/.venv-tam/bin TROUPE_TEST_EMBEDDER=$(CURDIR)/.tools/embedder $(PYTEST) -n 2 --dist loadfile -m tam

# By default the files with the fewest tests go last, and the kills would then run alone.
test-matrix: .venv/ready .venv-synapse/ready
	$(PYTEST) -n 2 --dist loadfile --no-loadscope-reorder -rP --show-capture=stdout -m matrix tests/matrix

test-model: .venv/ready .venv-synapse/ready .tools/llama/ready .tools/smollm2.gguf
	$(PYTEST) -rP --show-capture=stdout -m model tests/model

test-browser: .venv/ready
	$(PYTEST) -n 2 --dist loadfile -m browser

chaos: chaos-seeds chaos-kills

SEEDS ?= 10000
KILLS ?= 200

chaos-seeds: .venv/ready
	PYTHONPATH=tests $(BIN)/python -m chaos.simulation $(if $(SEED),--seed $(SEED),--seeds $(SEEDS))

chaos-kills: .venv/ready
	KILLS=$(KILLS) $(PYTEST) -n 2 -rP --show-capture=stdout -m kills tests/kills

soak: .venv/ready
	CHATS=60 $(PYTEST) -s -m slow tests/core/test_soak.py

bench: .venv/ready
	$(BIN)/python bench/run.py

bench-check: .venv/ready
	$(PYTEST) -s tests/core/test_costs.py

bench-atalk: .venv/ready
	$(BIN)/python bench/atalk.py

release-data: .venv/ready
	PYTHONPATH=tests $(BIN)/python -m releases.write

lint: .venv/ready package-link
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd .venv/typed && ../bin/lint-imports $(CURDIR)/pyproject.toml --no-cache

types: .venv/ready package-link
	cd .venv/typed && ../bin/mypy --strict --config-file $(CURDIR)/pyproject.toml -p hermes_troupe

# Both checkers need the package under its import name, which the checkout's folder does not have.
package-link: .venv/ready
	mkdir -p .venv/typed && ln -sfn $(CURDIR) .venv/typed/hermes_troupe

# Installs. Nothing above uses the network once these exist.

.venv/ready: requirements/dev.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(0 if (3, 11) <= sys.version_info[:2] <= (3, 13) else "Hermes 0.19 needs Python 3.11 to 3.13. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --no-deps -r requirements/dev.txt
	$(BIN)/pip install -q --no-deps --no-build-isolation -e .
	touch $@

# Python 3.14 from PATH, else from conda-forge where micromamba exists, else the default one.
.venv-next/ready: requirements/hermes-next.txt pyproject.toml
	if command -v python3.14 >/dev/null; then python3.14 -m venv .venv-next; \
	elif command -v micromamba >/dev/null; then \
		{ test -x .tools/python/bin/python || micromamba create -q -y -p $(CURDIR)/.tools/python -c conda-forge python=3.14; } \
		&& .tools/python/bin/python -m venv .venv-next; \
	else $(PYTHON) -m venv .venv-next; fi
	.venv-next/bin/pip install -q --no-deps -r requirements/hermes-next.txt
	.venv-next/bin/pip install -q --no-deps --no-build-isolation -e .
	touch $@

.venv-tam/ready: requirements/tam.txt
	$(PYTHON) -m venv .venv-tam
	.venv-tam/bin/pip install -q --only-binary tree-sitter-language-pack -r requirements/tam.txt
	touch $@

.venv-synapse/ready: requirements/synapse.txt
	$(PYTHON) -m venv .venv-synapse
	.venv-synapse/bin/pip install -q --no-deps -r requirements/synapse.txt
	touch $@

.venv-analysis/ready: requirements/analysis.txt
	$(PYTHON) -m venv .venv-analysis
	.venv-analysis/bin/pip install -q --no-deps -r requirements/analysis.txt
	touch $@

# From conda-forge where micromamba exists, else the llama-server on PATH.
.tools/llama/ready:
	@if command -v micromamba >/dev/null; then \
		micromamba create -q -y -p $(CURDIR)/.tools/llama -c conda-forge 'llama.cpp=9222=cpu*'; \
	elif command -v llama-server >/dev/null; then \
		mkdir -p .tools/llama/bin && ln -sf "$$(command -v llama-server)" .tools/llama/bin/; \
	else echo "This needs llama.cpp. Put its llama-server on PATH, or micromamba, which installs it." >&2; exit 1; fi
	touch $@

.venv-model/ready: requirements/model.txt
	$(PYTHON) -m venv .venv-model
	.venv-model/bin/pip install -q --no-deps -r requirements/model.txt
	touch $@

# Downloads 270 MB from Hugging Face.
.tools/smollm2.gguf: .venv-model/ready tests/model/convert.py
	.venv-model/bin/python tests/model/convert.py $@

# Downloads 480 MB from Hugging Face.
.tools/embedder/ready: .venv-model/ready tests/tam/embedder.py
	.venv-model/bin/python tests/tam/embedder.py $(@D)
	touch $@

# Needs uv on PATH.
pins:
	for name in dev hermes-next; do \
		uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate \
			--extra matrix $$(test $$name = dev && echo --extra feishu --extra test) \
			pyproject.toml requirements/$$name.in -o requirements/$$name.txt; done
	for name in synapse model analysis; do \
		uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate \
			requirements/$$name.in -o requirements/$$name.txt; done
