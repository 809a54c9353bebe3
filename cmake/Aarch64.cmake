# The toolchain of `make cross-test`: Debian's cross compiler, the arm64 packages that
# scripts/setup.sh unpacks, and qemu-user to run what is built.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)

get_filename_component(arm64 "${CMAKE_CURRENT_LIST_DIR}/../build/arm64" ABSOLUTE)
set(CMAKE_FIND_ROOT_PATH "${arm64}")
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)

# Debian's Python.h takes its pyconfig.h from a folder beside its own.
file(GLOB Python_INCLUDE_DIR "${arm64}/usr/include/python3.*")
set(Python_EXECUTABLE /usr/bin/python3)
set(CMAKE_C_STANDARD_INCLUDE_DIRECTORIES "${arm64}/usr/include")

set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L /usr/aarch64-linux-gnu -E UNDER_QEMU_USER=1)
