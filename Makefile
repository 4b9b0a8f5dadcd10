# Sets up .venv, then calls tlslab. docs/reference.md lists the targets and knobs.
PYTHON ?= $(shell for p in python3 python3.11 python3.12 python3.13 python3.14; do \
	$$p -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$p && break; done)
BIN := .venv/bin
TLSLAB := $(BIN)/tlslab

# A knob reaches the shell as a variable, never as text in the command. make exports those that are given.
option = $(if $($1),$2 "$$$1")
switch = $(if $(filter-out 0 no false,$($1)),$2)
WHERE = $(call option,PYVERSIONS,--python) $(call option,BACKEND,--backend)
KNOBS = $(WHERE) $(call option,COUNT,--count) $(call option,DELAY,--delay) $(call option,PROTO,--proto) \
	$(call option,SERVER,--server) $(call option,INJECT,--inject) $(call option,SAMPLES,--samples) \
	$(call switch,PROFILE,--profile) $(call option,PROFILE_STATS_COUNT,--profile-stats-count) \
	$(call switch,TRACE,--trace) $(call switch,SOCKET_CLASS,--socket-class) $(call option,LOG_LEVEL,--log-level)

.PHONY: help setup matrix atlas images report test quick long lint recordings cases bench generated requirements

help:
	@echo "make stage-N   run one stage; start with stage-2"
	@echo "make matrix    run stages 1 to 4      make report  the same, into report.html"
	@echo "make images    build Compose's images make test    lint, and the tests"
	@echo "make quick     lint, and the fast tests make cases   score the lab on known faults"
	@echo "make atlas     map releases to rules, into docs/atlas.md"
	@echo "knobs: PYVERSIONS COUNT DELAY PROTO SERVER INJECT SAMPLES BACKEND RESULTS PROFILE PROFILE_STATS_COUNT TRACE SOCKET_CLASS LOG_LEVEL"

setup: .venv/ready

.venv/ready: pyproject.toml requirements/run.txt
	@test -n "$(PYTHON)" || { echo "tlslab needs Python 3.11 or later. Name one: make PYTHON=/path/to/python" >&2; exit 2; }
	@echo "setting up .venv" >&2
	@"$(PYTHON)" -I requirements/install.py run
	@touch $@

.venv/dev-ready: .venv/ready requirements/dev.txt
	@$(BIN)/python -I requirements/install.py dev
	@touch $@

stage-%: setup
	@$(TLSLAB) run '$*' $(KNOBS) $(call option,RESULTS,--json)

matrix: setup
	@$(TLSLAB) run $(KNOBS) $(call option,RESULTS,--json)

report: setup
	@rm -f results.json
	@$(TLSLAB) run $(KNOBS) --json results.json; status=$$?; \
	test ! -f results.json || $(TLSLAB) report results.json --format html -o report.html || exit; exit $$status

atlas: setup
	@$(BIN)/python atlas/make_atlas.py $(call option,BACKEND,--backend)

images: setup
	@$(TLSLAB) build --compose $(call option,PYVERSIONS,--python)

lint: .venv/dev-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

quick: lint
	$(BIN)/pytest tests/quick --numprocesses auto

test: lint
	$(BIN)/pytest -m "not alone and not long" --numprocesses auto
	$(BIN)/pytest -m "alone and not long"

long: .venv/dev-ready
	$(BIN)/pytest -m long --numprocesses auto

recordings: .venv/dev-ready
	@$(BIN)/python tests/recorded.py $(call switch,AGAIN,--again) $$ONLY

cases: .venv/dev-ready
	@$(BIN)/python tests/score.py $(call option,JOBS,--jobs) $(call option,BACKEND,--backend) \
		$(call option,KEEP,--keep) $$ONLY

bench: .venv/dev-ready
	@$(BIN)/python bench/run.py $(ONLY)

generated: setup
	$(TLSLAB) compose > docker-compose.yml
	$(BIN)/python -m tlslab.results.file > docs/result.schema.json

UV ?= $(BIN)/uv
COMPILE = $(UV) pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate
requirements:
	$(COMPILE) pyproject.toml --group build -o requirements/run.txt
	$(COMPILE) --group dev -c requirements/run.txt -o requirements/dev.txt
