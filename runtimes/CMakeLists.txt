pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET GLOBAL libseccomp)

# guest/, gateway/ and docker_guard/ are programs of their own.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/runtimes/(guest|gateway|docker_guard)/")
add_library(runtimes STATIC ${sources})
target_link_libraries(runtimes PUBLIC jobs PkgConfig::SECCOMP)

file(GLOB_RECURSE data CONFIGURE_DEPENDS *.json *.yaml *.txt)
list(FILTER data EXCLUDE REGEX "/runtimes/(guest|gateway|docker_guard)/|CMakeLists.txt$")
embed(runtimes ${data})

# The table of back ends: backends/NAME/ defines backend_NAME.
file(GLOB backends CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/backends backends/*)
list(TRANSFORM backends REPLACE "(.+)" "BACKEND(\\1)\n")
string(JOIN "" backends ${backends})
file(CONFIGURE OUTPUT generated/backends.inc CONTENT "${backends}")
target_include_directories(runtimes PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

add_subdirectory(guest)
add_subdirectory(gateway)
add_subdirectory(docker_guard)
