pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET GLOBAL libseccomp)

# guest/ and gateway/ are programs of their own.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/runtimes/(guest|gateway)/")
add_library(runtimes STATIC ${sources})
target_link_libraries(runtimes PUBLIC jobs PkgConfig::SECCOMP)

file(GLOB_RECURSE data CONFIGURE_DEPENDS *.json *.yaml *.txt)
list(FILTER data EXCLUDE REGEX "/runtimes/(guest|gateway)/|CMakeLists.txt$")
embed(runtimes ${data})

# The table of back ends: backends/NAME/ defines backend_NAME.
file(GLOB backends CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/backends backends/*)
list(TRANSFORM backends REPLACE "(.+)" "BACKEND(\\1)\n")
string(JOIN "" backends ${backends})
file(CONFIGURE OUTPUT generated/backends.inc CONTENT "${backends}")
target_include_directories(runtimes PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

file(GLOB programs CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(program IN LISTS programs)
    get_filename_component(folder ${program} DIRECTORY)
    add_subdirectory(${folder})
endforeach()
