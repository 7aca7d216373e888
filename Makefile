PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
TOOLS := $(CURDIR)/.tools
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
export PATH := $(BIN):$(TOOLS)/bin:$(PATH)

.PHONY: demo test test-fast lowest lint bench simulate conformance tools bytecode deploy-check

demo: .venv/.product
	@rm -rf .dfah/runs/demo
	$(BIN)/dfah run --agent dfah.demo:triage_agent --concurrency 16 --transcripts --out .dfah/runs/demo
	$(BIN)/dfah analyze .dfah/runs/demo --report .dfah/demo.html
	@echo "The report is at $(CURDIR)/.dfah/demo.html"
	@echo "To see why a case diverged, run .venv/bin/dfah console --transcripts and open http://127.0.0.1:8400/"

test: tools bytecode
	$(BIN)/python -m pytest -n 4 --dist worksteal $(ARGS)

test-fast: bytecode
	$(BIN)/python -m pytest -n 2 --dist worksteal -m "not slow" $(ARGS)

lowest:
	scripts/check-lowest-versions.sh $(PYTHON)

deploy-check: .venv/.development
	deploy/check.sh $(ARGS)

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: tools bytecode
	$(BIN)/python -m benchmarks $(ARGS)

simulate: .venv/.development
	PYTHONPATH=tests $(BIN)/python -m simulation $(ARGS)

conformance: .venv/.product
	$(BIN)/python -m conformance $(ARGS)

INSTALLERS := $(wildcard scripts/install-*.sh)
.PHONY: $(INSTALLERS)
tools: $(INSTALLERS)

# Only Chromium's may need the environment, so the others can run while that is installed.
scripts/install-chromium.sh: .venv/.development
$(INSTALLERS):
	@bash $@ "$(TOOLS)"

# The tests start hundreds of processes. Where Python may not write bytecode, each would compile
# the whole package again. A benchmark would count that in its first command.
bytecode: .venv/.development
	@$(BIN)/python -m compileall -q -j 0 dfah coordinator worker storage tracing protocol \
		benchmarks tests/support tests/simulation

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(INSTALL) -e .
	@touch $@

.venv/.development: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(INSTALL) --no-compile -e '.[dev,frameworks]'
	@# On every core, where pip would use one. Some packages hold files that are not meant to compile.
	@$(BIN)/python -W ignore -m compileall -qq -j 0 .venv/lib || true
	@touch $@ .venv/.product
