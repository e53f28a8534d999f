PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-slow test-installs lint bench bench-messages bench-release pins

run: .venv/.runtime  ## Serve; with no provider configured, serve the demo
	@$(BIN)/tallygate serve --demo-if-empty $(ARGS)

# Without cached bytecode, each worker would compile the SDKs and the tests anew.
test: .venv/.development .venv/templates .venv/identity
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n 4 --dist loadfile -m "not slow" $(ARGS)

test-slow: .venv/.development .venv/templates .venv/identity
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n 3 --dist loadfile -m slow $(ARGS)

test-installs: .venv/.development .venv/identity  ## From a wheel and a git URL, with each extra
	$(BIN)/pytest -q tests/installs/check_installs.py $(ARGS)

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.development .venv-litellm/.ready .venv-tensorzero/.ready  ## See docs/performance.md
	$(BIN)/python -m tests.benchmarks.compare $(ARGS)

bench-messages: .venv/.development .venv-litellm-rust/.ready
	$(BIN)/python -m tests.benchmarks.compare --measures growing_native $(ARGS)

RELEASE := dc99d9b

bench-release: .venv/.development .venv-tensorzero/.ready .venv-release/$(RELEASE)/.ready
	$(BIN)/python -m tests.benchmarks.compare --peers tensorzero \
		--checkouts .venv-release/$(RELEASE) $(ARGS)

pins:  ## Rewrite the pin files from pyproject.toml; needs uv
	uv pip compile -q $(PIN_FLAGS) pyproject.toml -o requirements.txt
	uv pip compile -q $(PIN_FLAGS) pyproject.toml --all-extras --group dev \
		-c requirements.txt -o requirements-dev.txt

PIN_FLAGS := --universal --python-version 3.11 --no-header --no-annotate

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.runtime: requirements.txt pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -r requirements.txt -e .
	@touch $@

.venv/.development: requirements-dev.txt pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -r requirements-dev.txt -e .
	@touch $@ .venv/.runtime

# Real models' chat templates, for the strict providers. The rest of `trl` would need PyTorch.
.venv/templates: | $(BIN)/pip
	$(BIN)/pip install -q --no-deps --no-compile --target $@ trl==1.20.0

# For the tests' OpenID provider alone, which fails on the gateway's newer Authlib.
.venv/identity: | $(BIN)/pip
	$(BIN)/pip install -q --no-deps --target $@ authlib==1.9.12

PEER_litellm := litellm[proxy]==1.108.22
PEER_tensorzero := tensorzero==2026.6.0

# The `proxy` extra, but for its enterprise package: the version that it pins could not be installed.
.venv-litellm-rust/.ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q litellm==1.114.3
	sed -n "/enterprise/d; s/^Requires-Dist: \(.*\)extra == 'proxy'/\1python_version > '3'/p" \
		$(@D)/lib/*/site-packages/litellm-*.dist-info/METADATA > $(@D)/proxy.txt
	$(@D)/bin/pip install -q -r $(@D)/proxy.txt
	@touch $@

# An earlier commit of this repository, with the dependencies that it pinned.
.venv-release/%/.ready:
	mkdir -p $(@D)
	git archive --output $(@D)/source.tar $*
	cd $(@D) && tar -xf source.tar && rm source.tar
	$(BIN)/python -m venv $(@D)/.venv
	cd $(@D) && .venv/bin/pip install -q -r requirements.txt -e .
	@touch $@

.venv-%/.ready:
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/pip install -q '$(PEER_$*)'
	@touch $@
