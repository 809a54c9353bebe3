# Joins the web page's files by kind, for src/views/html/page.c to take in. The scripts share one
# scope, and main.js runs last.
set(web "${PROJECT_SOURCE_DIR}/src/views/html/web")
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/web")
foreach(kind html css js)
    file(GLOB_RECURSE pieces CONFIGURE_DEPENDS "${web}/*.${kind}")
    if(kind STREQUAL js)
        list(REMOVE_ITEM pieces "${web}/main.js")
        list(APPEND pieces "${web}/main.js")
    endif()
    add_custom_command(OUTPUT web/page.${kind} DEPENDS ${pieces} VERBATIM
                       COMMAND "${CMAKE_COMMAND}" -E cat ${pieces} > web/page.${kind})
    set_property(SOURCE src/views/html/page.c APPEND
                 PROPERTY OBJECT_DEPENDS "${PROJECT_BINARY_DIR}/web/page.${kind}")
endforeach()
