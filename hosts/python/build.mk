# The package, with its native part and the stock backends, and the scripts that load it.

PYTHON_LIB := $(LIB)/python
PYTHON_FILES := $(wildcard hosts/python/tracetap/*.py* hosts/python/tracetap/py.typed hosts/python/boot/*.py)
PYTHON_TOOLS := $(CACHE)/python-3.14/bin
PYTHON_BACKENDS := counter file forwarder lttng print sampler script usdt

.PHONY: python python-lint

build: python
lint: python-lint

python: $(PYTHON_FILES:hosts/python/%=$(PYTHON_LIB)/%) | native
	@cp -u --remove-destination $(RELEASE)/libtracetap_python.so $(PYTHON_LIB)/tracetap/_native.so
	@cp -u --remove-destination $(PYTHON_BACKENDS:%=$(RELEASE)/libtracetap_%.so) $(PYTHON_LIB)/tracetap

$(PYTHON_LIB)/%: hosts/python/%
	@install -D -m 644 $< $@

python-lint:
	$(PYTHON_TOOLS)/ruff check --no-cache --config hosts/python/pyproject.toml hosts/python tests/python benches/python
	$(PYTHON_TOOLS)/ruff format --check --no-cache --config hosts/python/pyproject.toml hosts/python tests/python benches/python
	cd hosts/python && for version in 3.11 3.14; do \
		$(PYTHON_TOOLS)/mypy --cache-dir /dev/null --python-version $$version || exit; \
	done

bench-files: $(BENCH)/python_floor.so $(BENCH)/calls.py $(BENCH)/job.py

$(BENCH)/python_floor.so: benches/python/floor.c | native
	$(CC) $(CFLAGS) -shared -o $@ $<

$(BENCH)/%.py: benches/python/%.py | native
	cp $< $@
