PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt
PACKAGES := $(dir $(wildcard */__init__.py))
SERVICE_PROTOS := watch broker queues leases access cluster session
MESSAGE_PROTOS := options checks log peer views
# Generated code runs only on a protobuf and a gRPC as new as its compiler, so that is an old one.
PROTOC_VERSION := 1.68.1
PROTOC_HOME := .venv/protoc-$(PROTOC_VERSION)
PROTOC := PYTHONPATH=$(PROTOC_HOME) $(BIN)/python -m grpc_tools.protoc -Iraftcast/protos=protos
OPENAPI := $(BIN)/python -m raftcast.server.http.openapi build/generated/descriptors
JAVASCRIPT_TYPES := $(BIN)/python sdk/javascript/generate.py build/generated/descriptors

.PHONY: run test simulate chaos safeguards test-page test-compose lint format protos build/generated clean
.PHONY: test-operations test-docs test-release test-upgrade surface
.PHONY: javascript build/javascript test-javascript
.PHONY: bench bench-release bench-rooms bench-growth bench-soak bench-isolation bench-scale

run: .venv/.installed
	$(BIN)/raftcast dev

test: .venv/.installed-dev
	$(BIN)/python -m compileall -q $(PACKAGES) # The tests start hundreds of processes.
	$(BIN)/pytest --numprocesses=2 --dist=worksteal

simulate: .venv/.installed-dev
	SEEDS=$(or $(SEEDS),0-1999) $(BIN)/pytest --numprocesses=auto --quiet tests/simulation/test_seeds.py
	SEEDS=$(or $(SEEDS),0-499) $(BIN)/pytest --numprocesses=auto --quiet -m long \
		tests/upgrade/test_mixed_seeds.py tests/cluster/relays

chaos: .venv/.installed-dev
	$(BIN)/python -m compileall -q $(PACKAGES)
	$(BIN)/pytest -m long --quiet -rfEP tests/chaos

safeguards: .venv/.installed-dev
	$(BIN)/pytest -m long --numprocesses=2 --verbose tests/safeguards

test-page: .venv/.installed-dev
	$(BIN)/pytest -m long --verbose tests/page

test-javascript: .venv/.installed-dev build/javascript
	diff --recursive --brief build/javascript server/http/page/client \
		|| { echo "The page's client is out of date: run 'make javascript'."; exit 1; }
	$(BIN)/pytest -m long --verbose tests/javascript

test-operations: ALSO := tests/cli
test-operations test-docs: test-%: .venv/.installed-dev
	$(BIN)/python -m compileall -q $(PACKAGES)
	$(BIN)/pytest -m long --numprocesses=2 --dist=loadfile --verbose tests/$* $(ALSO)

test-release: .venv/.installed-dev
	$(BIN)/pytest -m long --verbose tests/release

test-upgrade: .venv/.installed-dev
	$(BIN)/python -m compileall -q $(PACKAGES)
	$(BIN)/pytest -m long --numprocesses=2 --dist=worksteal --verbose tests/upgrade

test-compose: .venv/.installed-dev
	$(BIN)/pytest -m long --verbose -rfEs tests/compose

lint: .venv/.installed-dev build/generated
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/typed && ln -sfn ../.. build/typed/raftcast
	$(BIN)/mypy
	$(BIN)/lint-imports
	diff --recursive --brief --exclude='*.proto' --exclude='__*' --exclude=py.typed \
		build/generated/raftcast/protos protos \
		&& $(OPENAPI) | cmp - server/http/openapi.json \
		&& $(JAVASCRIPT_TYPES) | cmp - sdk/javascript/src/rpcs.ts \
		|| { echo "Generated code is out of date: run 'make protos'."; exit 1; }

format: .venv/.installed-dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

protos: build/generated
	cp build/generated/raftcast/protos/* protos/
	$(OPENAPI) > build/openapi.json && mv build/openapi.json server/http/
	$(JAVASCRIPT_TYPES) > build/rpcs.ts && mv build/rpcs.ts sdk/javascript/src/

# The page's copy of the JavaScript client is committed, so that running a node needs no Node.
javascript: build/javascript
	rm -rf server/http/page/client && cp -r build/javascript server/http/page/client

build/javascript:
	rm -rf $@
	tsc --project sdk/javascript --outDir $@ --declaration false --removeComments
	echo 'Generated from sdk/javascript by `make javascript`.' > $@/README

surface: .venv/.installed-dev
	cd tests && ../$(BIN)/python -m support.surface

build/generated: .venv/.installed-dev $(PROTOC_HOME)/.installed
	rm -rf $@ && mkdir -p $@
	$(PROTOC) --python_out=$@ --pyi_out=$@ --grpc_python_out=$@ \
		--descriptor_set_out=$@/descriptors --include_source_info \
		$(SERVICE_PROTOS:%=raftcast/protos/%.proto)
	$(PROTOC) --python_out=$@ --pyi_out=$@ $(MESSAGE_PROTOS:%=raftcast/protos/%.proto)

bench: .venv/.installed-bench
	$(BIN)/python bench/compare.py --chart build/comparison.png $(BENCH)

bench-release: .venv/.installed-dev .venv/.installed-bench
	$(BIN)/python bench/compare.py --release $$(cd tests && ../$(BIN)/python -m support.release) $(BENCH)

bench-rooms bench-growth bench-soak bench-isolation: bench-%: .venv/.installed
	$(BIN)/python bench/$*.py $(BENCH)

bench-scale: .venv/.installed-dev
	PYTHONPATH=tests $(BIN)/python bench/scale.py $(BENCH)

clean:
	rm -rf .venv build *.egg-info

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# Apart from the rest, which needs a newer protobuf than it allows. The compiler imports none.
$(PROTOC_HOME)/.installed: | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --upgrade --target $(@D) \
		grpcio-tools==$(PROTOC_VERSION)
	touch $@

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[dev]'
	touch $@ .venv/.installed

.venv/.installed-bench: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[bench]'
	touch $@ .venv/.installed
