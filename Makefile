# make            builds build/glmvis and libglmvis, with the CUDA back end if nvcc is found; NVCC= leaves it out
# make demo       installs missing packages, builds, and encodes a sample image
# make test       installs missing packages, builds, and runs the tests; ONLY=NAME picks test files
# make fuzz       runs the fuzz harnesses for FUZZ_SECONDS each; ONLY=NAME picks among them
# make python     puts the Python package in build/python; `make wheel` packs it with the libraries that it needs
# make install    installs under PREFIX and DESTDIR; also uninstall, dist and clean
BUILD ?= build
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
OBJCOPY ?= objcopy
CFLAGS ?= -O3 -g
NVCCFLAGS ?= -O3 -lineinfo
FUZZ_SECONDS ?= 600

# The last build's nvcc is remembered, since `sudo make install` has another PATH.
ifeq ($(origin NVCC),undefined)
NVCC := $(shell scripts/find-nvcc.sh $(filter %nvcc,$(file <$(BUILD)/found)))
endif

PACKAGES = libcjson libjpeg zlib libxxhash stb sqlite3
# These are loaded on first use, and the build goes without any that is missing.
OPTIONAL_PACKAGES = libwebp libtiff-4 libheif libarchive libpng libjxl libopenjp2 libmicrohttpd libzmq
WARNINGS ?= -Wall -Wextra
# No contraction: the resize and the stand-in weights must give the same bytes on every machine.
# Nothing reads the float exception flags, and keeping them would stop loops with comparisons from vectorising.
HOST_FLAGS = -std=c11 -D_GNU_SOURCE -I. -fopenmp -ffp-contract=off -fno-trapping-math $(WARNINGS) \
	-fPIC -fno-semantic-interposition -ffunction-sections \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES); pkg-config --silence-errors --cflags libopenjp2))
LIBRARIES = -fopenmp $(shell pkg-config --libs $(PACKAGES)) -lm -ldl

SOURCES = $(filter-out encoder/python/%,$(wildcard encoder/*/*.c encoder/*/*/*.c)) \
	$(wildcard weights/*.c base/*.c kernels/cpu/*.c kernels/cpu/*/*.c)
TESTS = $(wildcard tests/test_*.c)

ifeq ($(NVCC),)
SOURCES += kernels/cuda/absent.c
else
CUDA_ROOT := $(abspath $(dir $(realpath $(NVCC)))..)
SOURCES += $(wildcard kernels/cuda/*.cu kernels/cuda/hopper/*.cu)
TESTS += $(wildcard tests/test_*.cu)
# NVIDIA's installer has lib64, conda has lib, and both may have targets/.
CUDA_LIBRARY_FOLDER := $(dir $(firstword $(wildcard $(addprefix $(CUDA_ROOT)/,$(addsuffix /libcudart_static.a,lib64 lib targets/*/lib)))))
LIBRARIES += $(if $(CUDA_LIBRARY_FOLDER),-L$(CUDA_LIBRARY_FOLDER) -Xlinker -rpath=$(CUDA_LIBRARY_FOLDER)) -lcudart_static -lstdc++ -lrt
CUDA_FLAGS = -std=c++20 -I. $(addprefix -Xcompiler=,$(WARNINGS) -fPIC -fno-gnu-unique) -Xptxas=-warn-spills \
	$(if $(filter -Werror,$(WARNINGS)),-Werror=all-warnings)
# Machine code runs on its own generation: sm_80's on sm_86 and sm_89 too. Any other card compiles the PTX when it first
# runs. CUDA_CODE=compute_80:compute_80 makes a later card run what sm_80 gets.
CUDA_CODE ?= compute_80:sm_80 compute_90:sm_90 compute_100:sm_100 compute_120:sm_120 compute_90:compute_90
CUDA_TARGETS = $(addprefix -gencode=arch=,$(subst :,$(COMMA)code=,$(CUDA_CODE)))
COMMA = ,
$(BUILD)/kernels/cuda/hopper/%: CUDA_TARGETS = -gencode=arch=compute_90a,code=sm_90a
endif

OBJECTS = $(SOURCES:%=$(BUILD)/%.o)
TEST_SUPPORT = $(filter-out tests/test_%,$(wildcard tests/*.c))
TEST_MAINS = $(TESTS) $(wildcard tests/tools/*.c)
TEST_PROGRAMS = $(addprefix $(BUILD)/,$(basename $(TEST_MAINS)))
FUZZERS = $(addprefix $(BUILD)/,$(basename $(wildcard tests/fuzz/*.c)))
LINK = $(CC) $(CFLAGS) $(LDFLAGS) $(filter %.o,$^) $(filter %.a,$^) $(LIBRARIES) -o $@
# For the targets that are a new user's first command.
MAKE_ON_ALL_CORES = $(MAKE) --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

.PHONY: all demo test test-programs fuzz fuzzers install uninstall dist clean print-host-flags FORCE
.DELETE_ON_ERROR:
all: $(BUILD)/glmvis $(BUILD)/libglmvis.so $(BUILD)/libglmvis.a

# What this machine has. The file changes, and so rebuilds the host code, when a package or CUDA comes or goes.
$(BUILD)/found: FORCE
	@pkg-config --exists $(PACKAGES) || { echo 'Packages are missing: scripts/setup.sh installs them.'; exit 1; }
	@mkdir -p $(@D)
	@echo $(NVCC) $$(for name in $(OPTIONAL_PACKAGES); do pkg-config --exists $$name && echo $$name; done) \
		$$($(CC) -E -include gif_lib.h -xc /dev/null >/dev/null 2>&1 && echo giflib) >$@.new
	@cmp -s $@.new $@ && rm $@.new || mv $@.new $@

# Each of these changes, and so rebuilds its objects, when their flags do. Warnings do not count.
$(BUILD)/host-flags: FLAGS = $(CC) $(HOST_FLAGS) $(CPPFLAGS) $(CFLAGS)
$(BUILD)/cuda-flags: FLAGS = $(NVCC) $(CUDA_FLAGS) $(CUDA_CODE) $(NVCCFLAGS)
$(BUILD)/host-flags $(BUILD)/cuda-flags: $(BUILD)/found FORCE
	$(file >$@.new,$(foreach flag,$(FLAGS),$(if $(findstring -W,$(flag)),,$(flag))))
	@cmp -s $@.new $@ && rm $@.new || mv $@.new $@

$(BUILD)/%.c.o: %.c $(BUILD)/found $(BUILD)/host-flags
	@mkdir -p $(@D)
	$(CC) $(HOST_FLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/%.cu.o: %.cu $(BUILD)/cuda-flags
	@mkdir -p $(@D)
	$(NVCC) $(CUDA_FLAGS) $(CUDA_TARGETS) $(NVCCFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/internal.a: $(OBJECTS)
$(BUILD)/libtests.a: $(TEST_SUPPORT:%=$(BUILD)/%.o)
$(BUILD)/internal.a $(BUILD)/libtests.a:
	rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/glmvis: $(BUILD)/main.c.o $(BUILD)/internal.a
	$(LINK)

# The library

VERSION = $(shell sed -n 's/.*GLMVIS_VERSION "\(.*\)"/\1/p' encoder/version.h)
SONAME = libglmvis.so.0
PUBLIC_FUNCTIONS = $(shell grep -v '^static' encoder/glmvis.h | grep -oP '^\w.*\b\Kglmvis_\w+(?=\x28)')

# What the public functions need, as one object in which every other name is local.
$(BUILD)/libglmvis.o: $(BUILD)/internal.a
	$(LD) -r --gc-sections --force-group-allocation $(PUBLIC_FUNCTIONS:%=--undefined=%) $< -o $@
	$(OBJCOPY) --wildcard --keep-global-symbol='glmvis_*' $@

$(BUILD)/libglmvis.a: $(BUILD)/libglmvis.o
	rm -f $@ && $(AR) rcs $@ $<

# It is never unloaded, since OpenMP's threads may still be ending.
$(BUILD)/$(SONAME): $(BUILD)/libglmvis.o encoder/glmvis.map
	$(CC) -shared $(CFLAGS) $(LDFLAGS) -Wl,--as-needed,-z,nodelete,-soname,$(SONAME),--version-script=encoder/glmvis.map \
		$< $(LIBRARIES) -o $@

$(BUILD)/libglmvis.so: $(BUILD)/$(SONAME)
	ln -sf $(SONAME) $@

include encoder/python/python.mk

demo:
	@scripts/setup.sh
	+@$(MAKE_ON_ALL_CORES) -s all
	@scripts/demo.sh $(BUILD)

# Tests

$(foreach main,$(TEST_MAINS),$(eval $(BUILD)/$(basename $(main)): $(BUILD)/$(main).o))
$(TEST_PROGRAMS): $(BUILD)/libtests.a $(BUILD)/internal.a
	$(LINK)

test-programs: all $(TEST_PROGRAMS)

test:
	@scripts/setup.sh test
	+@$(MAKE_ON_ALL_CORES) -s test-programs
	@tests/run.sh $(BUILD) $(ONLY)

$(FUZZERS): $(BUILD)/%: $(BUILD)/%.c.o $(BUILD)/internal.a
	$(LINK) -fsanitize=fuzzer

fuzzers: $(FUZZERS)

fuzz:
	@scripts/setup.sh fuzz
	+@$(MAKE_ON_ALL_CORES) -s fuzzers BUILD=$(BUILD)/fuzz NVCC= CC=clang \
		CFLAGS='-O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all -Wno-pass-failed'
	@tests/fuzz.sh $(BUILD)/fuzz $(FUZZ_SECONDS) $(ONLY)

print-host-flags:
	@echo $(HOST_FLAGS)

# Installing

INSTALLED_PROGRAM = "$(DESTDIR)$(PREFIX)/bin/glmvis"
INSTALLED_MANUAL = "$(DESTDIR)$(PREFIX)/share/man/man1/glmvis.1"
INSTALLED_COMPLETION = "$(DESTDIR)$(PREFIX)/share/bash-completion/completions/glmvis"
INSTALLED_HEADER = "$(DESTDIR)$(PREFIX)/include/glmvis.h"
INSTALLED_LIBRARIES = $(foreach name,$(SONAME) libglmvis.so libglmvis.a pkgconfig/glmvis.pc,"$(DESTDIR)$(LIBDIR)/$(name)")

$(BUILD)/glmvis.1: $(BUILD)/glmvis scripts/manual.sh
	scripts/manual.sh $< >$@

install: all $(BUILD)/glmvis.1
	install -D -m 755 $(BUILD)/glmvis $(INSTALLED_PROGRAM)
	install -D -m 644 $(BUILD)/glmvis.1 $(INSTALLED_MANUAL)
	install -D -m 644 scripts/completion.bash $(INSTALLED_COMPLETION)
	install -D -m 644 encoder/glmvis.h $(INSTALLED_HEADER)
	install -d "$(DESTDIR)$(LIBDIR)/pkgconfig"
	install -m 644 $(BUILD)/$(SONAME) $(BUILD)/libglmvis.a "$(DESTDIR)$(LIBDIR)"
	ln -sf $(SONAME) "$(DESTDIR)$(LIBDIR)/libglmvis.so"
	sed -e 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR)|; s|@VERSION@|$(VERSION)|; s|@LIBRARIES@|$(LIBRARIES)|' \
		encoder/glmvis.pc.in >"$(DESTDIR)$(LIBDIR)/pkgconfig/glmvis.pc"
	@[ -n "$(DESTDIR)" ] || [ ! -w /etc/ld.so.cache ] || PATH=$$PATH:/sbin ldconfig

uninstall:
	rm -f $(INSTALLED_PROGRAM) $(INSTALLED_MANUAL) $(INSTALLED_COMPLETION) $(INSTALLED_HEADER) $(INSTALLED_LIBRARIES)

dist:
	@mkdir -p $(BUILD)
	@git diff --quiet HEAD || echo 'The archive holds the last commit, without your uncommitted changes.'
	git archive --prefix=glmvis-$(VERSION)/ -o $(BUILD)/glmvis-$(VERSION).tar.gz HEAD

clean:
	rm -rf $(BUILD)

-include $(wildcard $(patsubst %,$(BUILD)/%.d,main.c $(SOURCES) $(TEST_SUPPORT) $(TEST_MAINS) $(wildcard tests/fuzz/*.c)))
