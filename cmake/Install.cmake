# Two components: "native" is the tree of `make install` and the tarball, "wheel" is what pip gets.
# No installed file holds an absolute path, so the tree works wherever it is moved.
include(CMakePackageConfigHelpers)

set(FLOODLINE_NOTICES "" CACHE PATH "Folder of the licences of statically linked libraries")

configure_file(cmake/floodline.pc.in floodline.pc @ONLY)
write_basic_package_version_file(floodlineConfigVersion.cmake COMPATIBILITY SameMajorVersion)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME native)
install(TARGETS floodline RUNTIME DESTINATION bin)
install(TARGETS probe EXPORT floodline LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(FILES include/floodline.h DESTINATION include)
install(FILES "${PROJECT_BINARY_DIR}/floodline.pc" DESTINATION lib/pkgconfig)
install(EXPORT floodline NAMESPACE floodline:: FILE floodlineConfig.cmake
        DESTINATION lib/cmake/floodline)
install(FILES "${PROJECT_BINARY_DIR}/floodlineConfigVersion.cmake" DESTINATION lib/cmake/floodline)
install(DIRECTORY "${PROJECT_BINARY_DIR}/man/" DESTINATION share/man/man1)
install(FILES LICENSE DESTINATION share/doc/floodline)
if(FLOODLINE_NOTICES)
    install(DIRECTORY "${FLOODLINE_NOTICES}/" DESTINATION share/doc/floodline)
endif()

if(SKBUILD)
    # The command on PATH is the program itself: a Python wrapper would slow every start and
    # change the signal dispositions that the job inherits.
    install(TARGETS floodline RUNTIME DESTINATION "${SKBUILD_SCRIPTS_DIR}" COMPONENT wheel)
    install(DIRECTORY "${PROJECT_BINARY_DIR}/man/"
            DESTINATION "${SKBUILD_DATA_DIR}/share/man/man1" COMPONENT wheel)
    if(FLOODLINE_NOTICES)
        install(DIRECTORY "${FLOODLINE_NOTICES}/"
                DESTINATION "${SKBUILD_METADATA_DIR}/licenses" COMPONENT wheel)
    endif()
endif()
