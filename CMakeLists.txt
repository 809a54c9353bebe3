cmake_minimum_required(VERSION 3.18)
# The only place that holds the version: pyproject.toml and the scripts read it from here.
project(floodline VERSION 0.1.0 LANGUAGES C)

option(FLOODLINE_WERROR "Treat compiler warnings as errors" OFF)
option(FLOODLINE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(FLOODLINE_FUZZ "With FLOODLINE_SANITIZE and clang, build for libFuzzer" OFF)
option(FLOODLINE_TESTS "Build the unit tests, if cmocka is installed" ON)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
    message(FATAL_ERROR "floodline runs on Linux only.")
endif()
if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Kind of build" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE FLOODLINE_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -ffunction-sections -fdata-sections)
add_link_options(LINKER:--gc-sections LINKER:--as-needed)
if(FLOODLINE_WERROR)
    add_compile_options(-Werror)
endif()
if(FLOODLINE_SANITIZE)
    # -O1 and line tables are enough for a report, and build in far less time.
    add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
                        -fno-omit-frame-pointer)
    add_link_options(-fsanitize=address,undefined)
endif()
if(FLOODLINE_FUZZ)
    # The pointer check would stop at NULL + 0, which ends every empty array. With halt_on_error=0,
    # one run can list all undefined behaviour.
    add_compile_options(-fsanitize=fuzzer-no-link -fno-sanitize=pointer-overflow
                        -fsanitize-recover=undefined)
endif()

set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
include(cmake/Compression.cmake)

# Everything in the program but main(), so that unit tests can link with it.
set(parts base recording unwind symbols sources recorder launch parsing inputs analysis views
          formats cli)
list(TRANSFORM parts REPLACE "(.+)" "src/\\1/*.c" OUTPUT_VARIABLE patterns)
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS ${patterns})
list(FILTER core_sources EXCLUDE REGEX "/src/cli/(main|allocators)\\.c$")
if(FLOODLINE_SANITIZE AND NOT FLOODLINE_FUZZ)
    # The unit tests spend little time in these, which build much faster so.
    set(outer_sources ${core_sources})
    list(FILTER outer_sources INCLUDE REGEX "/src/(launch|views|formats|cli)/")
    set_source_files_properties(${outer_sources} PROPERTIES COMPILE_OPTIONS -O0)
endif()
include(cmake/Web.cmake)
add_library(core STATIC ${core_sources})
target_include_directories(core PUBLIC src)
target_link_libraries(core PUBLIC compression::zstd compression::z Threads::Threads m
                      ${CMAKE_DL_LIBS})

# Every object is linked: from the archive, one of two functions with the same name would be dropped.
add_executable(floodline src/cli/main.c src/cli/allocators.c $<TARGET_OBJECTS:core>)
foreach(allocator malloc calloc realloc reallocarray aligned_alloc strdup strndup asprintf vasprintf
                  realpath opendir fdopendir scandir glob setenv)
    target_link_options(floodline PRIVATE LINKER:--wrap=${allocator})
endforeach()
target_link_libraries(floodline PRIVATE core)
# Matters only when zstd or zlib is a shared library outside the system's folders.
set_target_properties(floodline PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

include(cmake/Probe.cmake)

# The program writes its own man pages and shell completion, from the same text as its --help.
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/man" "${PROJECT_BINARY_DIR}/completion")
if(NOT CMAKE_CROSSCOMPILING)
    add_custom_command(OUTPUT man/floodline.1 COMMAND floodline manual man DEPENDS floodline)
    set(shells bash zsh fish)
    set(scripts bash-completion/completions/floodline.bash zsh/site-functions/_floodline
                fish/vendor_completions.d/floodline.fish)
    list(TRANSFORM scripts PREPEND completion/)
    foreach(shell script IN ZIP_LISTS shells scripts)
        get_filename_component(folder "${PROJECT_BINARY_DIR}/${script}" DIRECTORY)
        file(MAKE_DIRECTORY "${folder}")
        add_custom_command(OUTPUT ${script} COMMAND floodline completion ${shell} > ${script}
                           DEPENDS floodline)
    endforeach()
    add_custom_target(manual ALL DEPENDS man/floodline.1 ${scripts})
endif()

include(cmake/Install.cmake)

if(FLOODLINE_TESTS)
    enable_testing()
    add_subdirectory(tests/unit)
endif()
