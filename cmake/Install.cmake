# Two components: "native" is the tree of `make install` and the tarball, "wheel" is what pip gets.
# No installed file holds an absolute path, so the tree works wherever it is moved.
include(CMakePackageConfigHelpers)

set(FLOODLINE_NOTICES "" CACHE PATH "Folder of the licences of the libraries that come with it")
set(FLOODLINE_LIBDW_FOLDER "" CACHE PATH "Folder of a libdw to install too, with what it needs")

configure_file(cmake/floodline.pc.in floodline.pc @ONLY)
write_basic_package_version_file(floodlineConfigVersion.cmake COMPATIBILITY SameMajorVersion)

# The header, the library, the manual and shell completion, under `root`.
function(install_development_files component root)
    install(TARGETS probe EXPORT ${component} LIBRARY DESTINATION "${root}lib"
            COMPONENT ${component} INCLUDES DESTINATION include)
    install(FILES include/floodline.h DESTINATION "${root}include" COMPONENT ${component})
    install(FILES "${PROJECT_BINARY_DIR}/floodline.pc" DESTINATION "${root}lib/pkgconfig"
            COMPONENT ${component})
    install(DIRECTORY "${PROJECT_BINARY_DIR}/man/" DESTINATION "${root}share/man/man1"
            COMPONENT ${component})
    install(DIRECTORY "${PROJECT_BINARY_DIR}/completion/" DESTINATION "${root}share"
            COMPONENT ${component})
endfunction()

# The compiled part of the Python package.
function(install_guests component folder)
    install(TARGETS ${guest_targets} LIBRARY DESTINATION "${folder}" COMPONENT ${component})
    install(PROGRAMS "${package}/libfloodline.so.0" DESTINATION "${folder}" COMPONENT ${component})
    if(FLOODLINE_LIBDW_FOLDER)
        install(DIRECTORY "${FLOODLINE_LIBDW_FOLDER}/" DESTINATION "${folder}/libdw"
                USE_SOURCE_PERMISSIONS COMPONENT ${component})
    endif()
endfunction()

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME native)
install(TARGETS floodline RUNTIME DESTINATION bin)
install_development_files(native "")
install(EXPORT native NAMESPACE floodline:: FILE floodlineConfig.cmake
        DESTINATION lib/cmake/floodline)
install(FILES "${PROJECT_BINARY_DIR}/floodlineConfigVersion.cmake" DESTINATION lib/cmake/floodline)
# src/launch/injection.c looks for the package here, and wherever pip puts it.
install_guests(native lib/floodline/python/floodline)
install(DIRECTORY python/floodline DESTINATION lib/floodline/python PATTERN __pycache__ EXCLUDE)
if(boot_bytecode)
    install(FILES "${boot_bytecode}" DESTINATION lib/floodline/python/floodline/_boot/__pycache__)
endif()
install(FILES LICENSE DESTINATION share/doc/floodline)
if(FLOODLINE_NOTICES)
    install(DIRECTORY "${FLOODLINE_NOTICES}/" DESTINATION share/doc/floodline)
endif()

if(SKBUILD)
    # The command on PATH is the program itself: a Python wrapper would slow every start and
    # change the signal dispositions that the job inherits.
    install(TARGETS floodline RUNTIME DESTINATION "${SKBUILD_SCRIPTS_DIR}" COMPONENT wheel)
    install_development_files(wheel "${SKBUILD_DATA_DIR}/")
    install_guests(wheel floodline)
    if(FLOODLINE_NOTICES)
        install(DIRECTORY "${FLOODLINE_NOTICES}/"
                DESTINATION "${SKBUILD_METADATA_DIR}/licenses" COMPONENT wheel)
    endif()
endif()
