# Defines compression::NAME. An archive comes first, because it makes the program self-contained
# and quick to start. The bare runtime library comes last: it lets people who can't install
# development packages build, and the source then declares the few prototypes that it needs.
function(find_compression name header package)
    string(TOUPPER "FLOODLINE_${name}" variable)
    find_library(${variable}_LIBRARY NAMES lib${name}.a lib${name}.so lib${name}.so.1)
    if(NOT ${variable}_LIBRARY)
        message(FATAL_ERROR "lib${name} was not found. Install ${package}, or set "
                            "CMAKE_PREFIX_PATH to a folder that has it, such as a conda environment.")
    endif()
    add_library(compression::${name} INTERFACE IMPORTED)
    target_link_libraries(compression::${name} INTERFACE "${${variable}_LIBRARY}")

    find_path(${variable}_INCLUDE_DIR ${header})
    if(${variable}_INCLUDE_DIR)
        target_include_directories(compression::${name} INTERFACE "${${variable}_INCLUDE_DIR}")
    endif()
endfunction()

find_compression(zstd zstd.h "libzstd-dev (Debian, Ubuntu) or libzstd-devel (RHEL)")
find_compression(z zlib.h "zlib1g-dev (Debian, Ubuntu) or zlib-devel (RHEL)")
