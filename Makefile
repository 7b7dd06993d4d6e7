PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test eval local-model test-frameworks test-install test-local-model test-oldest-postgres test-upgrade chaos soak check-deploy bench bench-fan-out bench-functions bench-history bench-instances bench-lanes bench-overview bench-reuse bench-storage bench-takeover vendor lint format install clean

demo: $(INSTALLED)
	$(BIN)/matins demo

# The tests mostly wait on other processes, so three at once suit even two cores.
test: $(INSTALLED)
	$(BIN)/pytest -n 3 --dist loadgroup $(ARGS)

# The examples, on the real agent frameworks. It installs those.
test-frameworks: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[examples]'
	$(BIN)/mypy examples
	$(BIN)/pytest -n 2 tests/frameworks $(ARGS)

# Small jobs with known answers, on OPENAI_BASE_URL or else on a model that it serves itself.
eval: $(INSTALLED)
	$(BIN)/python -m evals $(ARGS)

# Serves that model on port 8080. The first time, it builds llama.cpp and downloads the weights.
local-model: $(INSTALLED)
	$(BIN)/python -m evals.llama $(ARGS)

# The manual's install lines, in a fresh clone of the last commit.
test-install: $(INSTALLED)
	$(BIN)/pytest tests/install $(ARGS)

# The manual's lines for a local model and for the eval, on llama.cpp and real weights.
test-local-model: $(INSTALLED)
	$(BIN)/pytest tests/local_model $(ARGS)

# The engine's tests, on the oldest Postgres that works. conda-forge has no pgvector for that one.
test-oldest-postgres: $(INSTALLED)
	$(BIN)/python -m tests.oldest_postgres -n 3 --dist loadgroup $(or $(TESTS),tests/engine) \
		-k 'not finds_by_meaning' $(ARGS)

# Each release's stored runs and workers, against this checkout. It installs each release once.
test-upgrade: $(INSTALLED)
	$(BIN)/pytest -n 2 tests/upgrade $(ARGS)

# A fleet under random faults, as root. ARGS="--seed 2 3", or ARGS=--break to see the checks fail.
chaos: $(INSTALLED)
	$(BIN)/python -m tests.chaos $(ARGS)

soak: $(INSTALLED)
	$(BIN)/python -m tests.chaos.soak $(ARGS)

# The image, the chart, the Compose file, the alert rules and traces. The image needs root.
check-deploy: $(INSTALLED)
	$(BIN)/pytest tests/deploy $(ARGS)

# Beside DBOS and bare Celery, and then at scale. It takes about 40 minutes.
bench: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python benchmarks/bench.py $(ARGS)

bench-fan-out: $(INSTALLED)
	$(BIN)/python benchmarks/fan_out.py

bench-functions: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python benchmarks/functions.py

bench-instances: $(INSTALLED)
	$(BIN)/python benchmarks/instances.py

bench-overview: $(INSTALLED)
	$(BIN)/python benchmarks/overview.py

bench-storage: $(INSTALLED)
	$(BIN)/python benchmarks/storage.py

bench-takeover: $(INSTALLED)
	$(BIN)/python benchmarks/takeover.py

bench-lanes: $(INSTALLED)
	$(BIN)/python benchmarks/lanes.py

bench-reuse: $(INSTALLED)
	$(BIN)/python benchmarks/reuse.py

bench-history: $(INSTALLED)
	$(BIN)/python benchmarks/history.py

# The libraries that the console's pages use. It needs Node.js, and what it makes is committed.
vendor:
	cd console/vendor && npm install --no-package-lock --silent && node build.js

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Matins needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

clean:
	rm -rf .venv dist .*_cache .hypothesis
