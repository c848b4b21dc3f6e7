# make          builds build/glmvis, with the CUDA back end if nvcc is found
# make test     runs the tests
BUILD ?= build
NVCC ?= $(shell command -v nvcc)
CFLAGS ?= -O3 -g
NVCCFLAGS ?= -O3 -lineinfo

PACKAGES = libcjson libjpeg zlib libxxhash stb
WARNINGS = -Wall -Wextra
# No contraction: the resize and the stand-in weights must give the same bytes on every machine.
# Nothing reads the float exception flags, and keeping them would stop loops with comparisons from vectorising.
HOST_FLAGS = -std=c11 -D_GNU_SOURCE -I. -fopenmp -ffp-contract=off -fno-trapping-math $(WARNINGS) $(shell pkg-config --cflags $(PACKAGES) openblas)
LIBRARIES = -fopenmp $(shell pkg-config --libs $(PACKAGES)) -lm -ldl

SOURCES = $(wildcard encoder/*.c encoder/*/*.c weights/*.c kernels/base/*.c kernels/cpu/*.c)
TESTS = $(wildcard tests/test_*.c)

ifeq ($(NVCC),)
SOURCES += kernels/cuda/absent.c
else
CUDA_ROOT := $(abspath $(dir $(realpath $(NVCC)))..)
SOURCES += $(wildcard kernels/cuda/*.cu kernels/cuda/hopper/*.cu)
TESTS += $(wildcard tests/test_*.cu)
LIBRARIES += -L$(CUDA_ROOT)/lib64 -Wl,-rpath,$(CUDA_ROOT)/lib64 -lcudart_static -lstdc++ -lrt
CUDA_FLAGS = -std=c++20 -I. $(addprefix -Xcompiler=,$(WARNINGS))
# Later cards compile the PTX when they first run it.
CUDA_TARGETS = -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=[sm_90,compute_90]
$(BUILD)/kernels/cuda/hopper/%: CUDA_TARGETS = -gencode=arch=compute_90a,code=sm_90a
endif

OBJECTS = $(SOURCES:%=$(BUILD)/%.o)
TEST_PROGRAMS = $(addprefix $(BUILD)/,$(basename $(TESTS)))

.PHONY: all clean
.SECONDARY:
all: $(BUILD)/glmvis

$(BUILD)/%.c.o: %.c
	@mkdir -p $(@D)
	$(CC) $(HOST_FLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/%.cu.o: %.cu
	@mkdir -p $(@D)
	$(NVCC) $(CUDA_FLAGS) $(CUDA_TARGETS) $(NVCCFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/libglmvis.a: $(OBJECTS)
	rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/glmvis: $(BUILD)/main.c.o $(BUILD)/libglmvis.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBRARIES) -o $@

$(foreach test,$(TESTS),$(eval $(BUILD)/$(basename $(test)): $(BUILD)/$(test).o))
$(TEST_PROGRAMS): $(BUILD)/tests/check.c.o $(BUILD)/libglmvis.a
	$(CC) $(CFLAGS) $(LDFLAGS) $(filter %.o,$^) $(filter %.a,$^) $(LIBRARIES) -o $@

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
