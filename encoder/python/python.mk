# The Python package, as $(BUILD)/python for PYTHONPATH, or as a wheel in $(BUILD)/wheel.
PYTHON ?= python3
PACKAGE = $(BUILD)/python/glmvis
BINDING = $(patsubst %,$(BUILD)/%.o,$(wildcard encoder/python/*.c))
PACKAGE_FILES = $(patsubst encoder/%,$(BUILD)/%,$(wildcard $(addprefix encoder/python/glmvis/*.,py pyi typed)))
PYTHON_HEADERS = $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')

$(BINDING): private HOST_FLAGS += -isystem $(PYTHON_HEADERS) -fvisibility=hidden

# It holds the library, and exports only its own entry point.
$(PACKAGE)/_core.abi3.so: $(BINDING) $(BUILD)/internal.a
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,--as-needed,--gc-sections,--exclude-libs=ALL,-z,nodelete

$(PACKAGE)/bin/glmvis: $(BUILD)/glmvis
	install -D $< $@

$(PACKAGE_FILES): $(BUILD)/%: encoder/%
	install -D -m 644 $< $@

.PHONY: python wheel
python: $(PACKAGE)/_core.abi3.so $(PACKAGE)/bin/glmvis $(PACKAGE_FILES)

wheel:
	@scripts/setup.sh python
	+@$(MAKE_ON_ALL_CORES) -s python
	@PYTHON=$(PYTHON) NVCC=$(NVCC) encoder/python/wheel.sh $(BUILD)

-include $(wildcard $(BINDING:.o=.d))
