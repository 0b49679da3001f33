pkg_check_modules(CURL REQUIRED IMPORTED_TARGET GLOBAL libcurl>=7.80)

# Debian 13 has llhttp as a shared library. Debian 12 has only its C files, in the package node-llhttp.
pkg_check_modules(LLHTTP IMPORTED_TARGET GLOBAL libllhttp>=8.1)
if(LLHTTP_FOUND)
    add_library(llhttp ALIAS PkgConfig::LLHTTP)
else()
    find_path(LLHTTP_SOURCES llhttp.c PATHS /usr/share/llhttp)
    find_path(LLHTTP_HEADERS llhttp.h HINTS ${LLHTTP_SOURCES}/../include PATH_SUFFIXES llhttp)
    if(NOT LLHTTP_SOURCES OR NOT LLHTTP_HEADERS)
        message(FATAL_ERROR "llhttp was not found: install libllhttp-dev or node-llhttp, as docs/install.md says")
    endif()
    add_library(llhttp STATIC ${LLHTTP_SOURCES}/llhttp.c ${LLHTTP_SOURCES}/api.c ${LLHTTP_SOURCES}/http.c)
    target_include_directories(llhttp SYSTEM PUBLIC ${LLHTTP_HEADERS})
    target_link_libraries(llhttp PRIVATE host_flags)
    target_compile_options(llhttp PRIVATE -w)
endif()

# A program apart from sandbatch, whose every start would otherwise pay for loading libcurl.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(gateway STATIC ${sources})
target_link_libraries(gateway PUBLIC runtimes PkgConfig::CURL llhttp)

file(GLOB_RECURSE data CONFIGURE_DEPENDS *.json)
embed(gateway ${data})

helper_program(sandbatch-gateway gateway)
