# The package, with its native part, and the scripts that load it.

PYTHON_LIB := $(LIB)/python
PYTHON_FILES := $(wildcard hosts/python/tracetap/*.py* hosts/python/tracetap/py.typed hosts/python/boot/*.py)
PYTHON_TOOLS := $(CACHE)/python-3.14/bin
PYTHON_SOURCES := hosts/python tests/frozen tests/packages tests/python benches/python

.PHONY: python python-lint wheel

build: python
dist: wheel
lint: python-lint

python: $(PYTHON_FILES:hosts/python/%=$(PYTHON_LIB)/%) | native
	@cp -u --remove-destination $(RELEASE)/libtracetap_python.so $(PYTHON_LIB)/tracetap/_native.so

$(PYTHON_LIB)/%: hosts/python/%
	@install -D -m 644 $< $@

# auditwheel gives a wheel the tag that it has earned. It cannot be asked for another processor's by name.
wheel: dist-build
	$(call wheel,$(DIST_BUILD)/release,x86_64,$(DIST))
	$(call wheel,$(DIST_BUILD)/$(ARM)/release,aarch64,$(DIST)/arm64)

define wheel
	rm -rf $(DIST_BUILD)/wheel
	TRACETAP_BUILT=$(1) _PYTHON_HOST_PLATFORM=linux-$(2) $(PYTHON_TOOLS)/python -m hatchling build -t wheel -d $(DIST_BUILD)/wheel
	PATH='$(PYTHON_TOOLS)':$$PATH auditwheel repair --only-plat -w $(3) $(DIST_BUILD)/wheel/*.whl
endef

python-lint:
	$(PYTHON_TOOLS)/ruff check --no-cache $(PYTHON_SOURCES)
	$(PYTHON_TOOLS)/ruff format --check --no-cache $(PYTHON_SOURCES)
	for version in 3.11 3.14; do \
		$(PYTHON_TOOLS)/mypy --cache-dir $(RELEASE)/mypy --python-version $$version || exit; \
	done

bench-files: $(BENCH)/python_floor.so $(BENCH)/calls.py $(BENCH)/coroutines.py $(BENCH)/attached.py $(BENCH)/job.py $(BENCH)/overhead.py

$(BENCH)/python_floor.so: benches/python/floor.c | native
	$(CC) $(CFLAGS) -shared -o $@ $<

$(BENCH)/%.py: benches/python/%.py | native
	cp $< $@
