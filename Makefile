PYTHON ?= python3
BIN := .venv/bin
# tests/conftest.py makes the groups, and orders them so that no long one starts last.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder

.PHONY: help install demo test test-slow lint wheel quality fidelity options teams histories nights gates privacy differential leakage scale paper speed comparison discovery

help:  ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "%-11s %s\n", $$1, $$2}' Makefile

install: .venv/.installed  ## Build .venv, with the fairrelease command and the test tools

demo: install  ## Release a simulated lending table that has a planted bias
	$(BIN)/fairrelease demo

test: install  ## Run the tests that need no server and no real table
	$(PYTEST) -m 'not slow' $(ARGS)

test-slow: install  ## Run the others: servers, real tables, the paper and the longest releases
	$(PYTEST) -m slow $(ARGS)

lint: install  ## Check style, types and the import rules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p fairrelease
	$(BIN)/lint-imports --no-cache

wheel: install  ## Build the sdist and the wheel in dist/
	rm -rf dist
	$(BIN)/python -m build

quality: install  ## Benchmark utility, fairness and fidelity on public tables
	$(BIN)/python -m benchmarks.quality $(ARGS)

fidelity: install .peers/.installed  ## Benchmark relations and detection, beside two peers
	$(BIN)/python -m benchmarks.fidelity $(ARGS)

options: install  ## Benchmark a tolerance, error rates, subsets, a ratio and an amount
	$(BIN)/python -m benchmarks.options $(ARGS)

teams: install .venv/.teams  ## Benchmark whole releases for the models that teams really train
	$(BIN)/python -m benchmarks.teams $(ARGS)

histories: install .peers/.installed  ## Benchmark panels and linked tables, beside TabularARGN
	$(BIN)/python -m benchmarks.histories $(ARGS)

nights: install .venv/.teams  ## Simulate a year of nightly releases of a growing, drifting source
	$(BIN)/python -m benchmarks.nights $(ARGS)

gates: install  ## Benchmark how often the gates are wrong
	$(BIN)/python -m benchmarks.gates $(ARGS)

privacy: install .anonymeter/.installed  ## Benchmark the privacy gates, also beside Anonymeter
	$(BIN)/python -m benchmarks.privacy $(ARGS)

differential: install .opendp/.installed  ## Benchmark differential privacy, beside AIM and MST
	$(BIN)/python -m benchmarks.differential $(ARGS)

leakage: install .accountant/.installed  ## Bound epsilon from below by attack, and check the accounts
	$(BIN)/python -m benchmarks.leakage $(ARGS)

scale: install  ## Benchmark the time and memory of large and wide releases
	$(BIN)/python -m benchmarks.scale $(ARGS)

paper: install  ## Run the DECAF paper's experiments; ARGS=--quick only shows that they run
	$(BIN)/python -m benchmarks.paper $(ARGS)

speed: install .peers/.installed  ## Benchmark speed beside the peers, which get their own environment
	$(BIN)/python -m benchmarks.speed $(ARGS)

comparison: install .peers/.installed  ## Benchmark utility and fairness beside the peers
	$(BIN)/python -m benchmarks.comparison $(ARGS)

discovery: install .peers/.installed  ## Benchmark discovery beside causal-learn
	$(BIN)/python -m benchmarks.discovery $(ARGS)

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	touch $@

.venv/.teams: .venv/.installed
	$(BIN)/pip install --quiet -c constraints.txt xgboost-cpu==3.2.0 imbalanced-learn==0.14.2
	touch $@

# Beside a CPU build of torch, mostlyai-engine imports only without torchvision and torchaudio.
# The DECAF authors' package pins old versions, and runs on current ones. TabFairGAN needs no more.
.peers/.installed:
	$(PYTHON) -m venv .peers
	.peers/bin/pip install --quiet torch==2.13.0 mostlyai-engine==2.7.3 pytorch-lightning loguru \
		ctgan==0.12.1 causal-learn==0.1.4.8 pgmpy==1.1.2 tabfairgdt==0.1.1
	.peers/bin/pip uninstall --quiet --yes torchvision torchaudio
	.peers/bin/pip install --quiet --no-deps decaf-synthetic-data==0.1.7 tabfairgan==0.1.0
	touch $@

.anonymeter/.installed:
	$(PYTHON) -m venv .anonymeter
	.anonymeter/bin/pip install --quiet anonymeter==1.1.0 pyarrow==21.0.0
	touch $@

.opendp/.installed:
	$(PYTHON) -m venv .opendp
	.opendp/bin/pip install --quiet 'opendp[mbi]==0.16.0' pandas
	touch $@

.accountant/.installed:
	$(PYTHON) -m venv .accountant
	.accountant/bin/pip install --quiet dp-accounting==0.7.0
	touch $@
