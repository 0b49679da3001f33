pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET GLOBAL libseccomp>=2.5)

# guest/, gateway/ and docker_guard/ are programs of their own.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/runtimes/(guest|gateway|docker_guard)/|/description.c$")
add_library(runtimes STATIC ${sources})
target_link_libraries(runtimes PUBLIC jobs PkgConfig::SECCOMP trace_points)

file(GLOB_RECURSE data CONFIGURE_DEPENDS *.json *.yaml *.txt)
list(FILTER data EXCLUDE REGEX "/runtimes/(guest|gateway|docker_guard)/|CMakeLists.txt$")
embed(runtimes ${data})

# Each folder of backends/ is a runtime, and the default comes first. Its description.c is built into `jobs`, which
# reads manifests, policies and config.yaml without knowing any runtime.
set(default runsc)
file(GLOB others CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/backends backends/*)
list(REMOVE_ITEM others ${default})
string(JOIN ") X(" each ${default} ${others})
string(JOIN ", " names ${default} ${others})
string(REGEX REPLACE ", ([^,]*)$" " or \\1" names "${names}")
configure_file(runtime_list.h.in generated/runtime_list.h @ONLY)
file(GLOB descriptions CONFIGURE_DEPENDS backends/*/description.c)
target_sources(jobs PRIVATE ${descriptions})
target_include_directories(jobs PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/generated)

add_subdirectory(trace)
add_subdirectory(guest)
add_subdirectory(gateway)
add_subdirectory(docker_guard)
