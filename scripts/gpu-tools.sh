# Source this in bash, `. scripts/gpu-tools.sh`, to run both GPU backends on a Linux CPU.
#
# The first time, it installs lavapipe and NVIDIA's compilers under $KGDIAL_TOOLS. It then builds the
# CUDA emulator, and points this shell's CUDA and Vulkan loaders at the two emulators.
# It needs g++, make, pip, micromamba and the Vulkan loader.

kgdial_gpu_tools() {
  local root lavapipe wheels
  root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
  export KGDIAL_TOOLS=${KGDIAL_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/kgdial}
  lavapipe=$KGDIAL_TOOLS/lavapipe
  wheels=$KGDIAL_TOOLS/nvidia-wheels

  # Debian 12's own lavapipe cuts long loops short.
  if [[ ! -e $lavapipe/lib/libvulkan_lvp.so ]]; then
    micromamba create --quiet --yes --prefix "$lavapipe" --channel conda-forge \
      mesa-lavapipe=26.2.3 || return
  fi
  # NVRTC 12.0 writes PTX that every 12.x and 13.x driver accepts. The other wheel holds ptxas.
  if [[ ! -e $wheels/nvidia/cu13/bin/ptxas ]]; then
    python3 -m pip install --quiet --no-deps --target "$wheels" \
      nvidia-cuda-nvrtc-cu12==12.0.140 nvidia-cuda-nvcc==13.0.88 || return
  fi
  make --silent --jobs "$(nproc)" -C "$root/tests/cuda_emulator" || return

  VK_ICD_FILENAMES=$(echo "$lavapipe"/share/vulkan/icd.d/lvp_icd*.json)
  export VK_ICD_FILENAMES
  export LD_LIBRARY_PATH=$root/target/cuda-emulator/plain${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}

kgdial_gpu_tools
