pkg_check_modules(JOBS_LIBS REQUIRED IMPORTED_TARGET GLOBAL yaml-0.1 libarchive jansson libutf8proc nettle libpcre2-8)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(jobs STATIC ${sources})
target_link_libraries(jobs PUBLIC host_flags PkgConfig::JOBS_LIBS)

file(GLOB_RECURSE data CONFIGURE_DEPENDS *.yaml)
embed(jobs ${data})
