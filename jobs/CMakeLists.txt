pkg_check_modules(JOBS_LIBS REQUIRED IMPORTED_TARGET GLOBAL
    yaml-0.1>=0.2.2 jansson>=2.13 libutf8proc>=2.3 nettle>=3.7 libpcre2-8>=10.36)
find_library(CSV_LIBRARY csv)
if(NOT CSV_LIBRARY)
    message(FATAL_ERROR "libcsv was not found: install libcsv-dev")
endif()

# Whatever reads an archive calls the system's shared libarchive, which base/libarchive.c loads at the first call. These
# two headers stand in front of the library's own, and send each of its functions that way.
pkg_check_modules(ARCHIVE REQUIRED libarchive>=3.4)
find_path(ARCHIVE_HEADERS archive.h HINTS ${ARCHIVE_INCLUDE_DIRS} REQUIRED)
file(READ ${ARCHIVE_HEADERS}/archive.h reading_and_writing)
file(READ ${ARCHIVE_HEADERS}/archive_entry.h entries)
string(REGEX MATCHALL "archive_[a-z0-9_]+\\(" functions "${reading_and_writing}${entries}")
list(REMOVE_DUPLICATES functions)
list(TRANSFORM functions REPLACE "(.*)\\(" "#ifndef \\1\n#define \\1(...) LIBARCHIVE_FUNCTION(\\1)(__VA_ARGS__)\n#endif")
list(JOIN functions "\n" redirections)
configure_file(base/archive.h.in libarchive/archive.h @ONLY)
configure_file(base/archive.h.in libarchive/archive_entry.h @ONLY)

# Every submission writes a pack, and should not wait for that library. So the tar writer alone is linked statically.
find_library(ARCHIVE_STATIC libarchive.a REQUIRED)
set_source_files_properties(packing/tar.c base/static_libarchive.c PROPERTIES COMPILE_DEFINITIONS STATIC_LIBARCHIVE)
set(replaced __archive_write_entry_filetype_unsupported) # by base/static_libarchive.c
set(STATIC_LIBARCHIVE_OPTIONS -Wl,--wrap=${replaced},--undefined=__wrap_${replaced})
set(STATIC_LIBARCHIVE_OPTIONS ${STATIC_LIBARCHIVE_OPTIONS} PARENT_SCOPE)

# The scanner's loop runs once for each byte of output. Across two cache lines it is a quarter slower.
set_source_files_properties(guardrails/scanner.c PROPERTIES COMPILE_OPTIONS -falign-loops=32)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(jobs STATIC ${sources})
target_include_directories(jobs PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/libarchive)
target_link_libraries(jobs PUBLIC host_flags ${ARCHIVE_STATIC} ${CMAKE_DL_LIBS} PkgConfig::JOBS_LIBS ${CSV_LIBRARY})
target_link_options(jobs INTERFACE ${STATIC_LIBARCHIVE_OPTIONS})

file(GLOB_RECURSE data CONFIGURE_DEPENDS *.sh *.yaml guarded_paths.txt)
embed(jobs ${data})
