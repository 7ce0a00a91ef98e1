# Builds the CUDA emulator: `make` into target/cuda-emulator/plain, and `make KIND=sanitized` beside it.

KIND := plain
ROOT := ../..
OUT := $(ROOT)/target/cuda-emulator/$(KIND)

CXXFLAGS := -std=c++20 -O2 -g1 -fPIC -fvisibility=hidden -fno-strict-aliasing -fcf-protection=none \
	-U_FORTIFY_SOURCE -Wall -Wextra -Werror -Wno-unknown-pragmas -I. -I$(ROOT)/kernels
ifeq ($(KIND),sanitized)
SANITIZE := -O1 -fsanitize=address,undefined,float-cast-overflow -fsanitize-sections=shared_memory \
	-fno-sanitize-recover=all
endif

HEADERS := $(wildcard *.h *.cuh $(ROOT)/kernels/*.cuh) Makefile
FAMILIES := $(basename $(notdir $(wildcard $(ROOT)/kernels/*.cu)))
# These touch no memory that a kernel could overrun, and the sanitizers would only slow them.
UNSANITIZED := grid mma cublas

# One library answers to both names.
$(OUT)/libcublas.so.12: $(OUT)/libcuda.so
	ln -sf libcuda.so $@

$(OUT)/libcuda.so: $(FAMILIES:%=$(OUT)/%.o) $(OUT)/driver.o $(UNSANITIZED:%=$(OUT)/%.o)
	$(CXX) -shared $(SANITIZE) -Wl,-z,nodelete $^ -o $@

$(OUT)/driver.o: driver.cpp $(HEADERS) | $(OUT)
	$(CXX) $(CXXFLAGS) $(SANITIZE) -O1 -c $< -o $@

$(UNSANITIZED:%=$(OUT)/%.o): $(OUT)/%.o: %.cpp $(HEADERS) | $(OUT)
	$(CXX) $(CXXFLAGS) -O3 -c $< -o $@

# Each file is a module of its own, as on a GPU, with the kernels that its PTX lists.
$(OUT)/%.o: $(ROOT)/kernels/%.cu $(ROOT)/kernels/ptx/%.ptx $(HEADERS) | $(OUT)
	{ printf '#include "device.h"\nnamespace {\n#include "$*.cu"\n'; \
	  sed -n 's/^\.visible \.entry \(.*\)(/ADD_KERNEL(\1)/p' $(word 2,$^); \
	  echo '}'; } | $(CXX) $(CXXFLAGS) $(SANITIZE) -x c++ -c - -o $@

$(OUT):
	mkdir -p $@
