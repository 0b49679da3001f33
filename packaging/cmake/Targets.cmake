# What every target shares: warnings, hardening, sanitizers, the output layout and embedded files.

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

# The build tree mirrors the installed one, so the program finds its helpers the same way in both.
set(SANDBATCH_BIN_DIR ${PROJECT_BINARY_DIR}/bin)
set(SANDBATCH_LIBEXEC_DIR ${PROJECT_BINARY_DIR}/libexec/sandbatch)

add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64 SANDBATCH_VERSION="${PROJECT_VERSION}")
add_compile_options(
    -Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wstrict-prototypes -Wmissing-prototypes
    -Wwrite-strings -Wvla -Wundef -Wpointer-arith -Wimplicit-fallthrough
    -fstack-protector-strong -ffunction-sections -fdata-sections
    $<$<C_COMPILER_ID:GNU>:-Wno-format-truncation> # messages are cut to their buffers on purpose
    $<$<BOOL:${SANDBATCH_WERROR}>:-Werror>)
add_link_options(-Wl,--as-needed -Wl,--gc-sections -Wl,-z,relro -Wl,-z,now)
include_directories(${PROJECT_SOURCE_DIR})

# Every target that runs on the host links this. The guest is static, which ASan cannot be.
add_library(host_flags INTERFACE)
target_link_libraries(host_flags INTERFACE Threads::Threads m)
if(SANDBATCH_SANITIZE OR SANDBATCH_FUZZ)
    set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_compile_options(host_flags INTERFACE ${sanitizers} $<$<BOOL:${SANDBATCH_FUZZ}>:-fsanitize=fuzzer-no-link>)
    target_link_options(host_flags INTERFACE ${sanitizers})
elseif(SANDBATCH_SANITIZE_THREADS)
    target_compile_options(host_flags INTERFACE -fsanitize=thread)
    target_link_options(host_flags INTERFACE -fsanitize=thread)
else()
    target_compile_options(host_flags INTERFACE $<$<NOT:$<CONFIG:Debug>>:-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2>)
endif()

# embed(TARGET FILE...) makes each file a NUL-terminated array: policies/strict.yaml becomes
# embedded_strict_yaml, declared with EMBEDDED(strict_yaml) from jobs/base/embedded.h.
function(embed target)
    foreach(file IN LISTS ARGN)
        get_filename_component(path ${file} ABSOLUTE)
        get_filename_component(name ${file} NAME)
        string(REGEX REPLACE "[^A-Za-z0-9]" "_" name ${name})
        set(source ${CMAKE_CURRENT_BINARY_DIR}/embedded/${target}/${name}.c)
        configure_file(${PROJECT_SOURCE_DIR}/packaging/cmake/embedded.c.in ${source} @ONLY)
        set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS ${path})
        target_sources(${target} PRIVATE ${source})
    endforeach()
endfunction()

# helper_program(NAME LIBRARY) builds the folder's main.c as a program that sandbatch starts.
function(helper_program name library)
    add_executable(${name} main.c)
    target_link_libraries(${name} PRIVATE ${library})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${SANDBATCH_LIBEXEC_DIR})
    install(TARGETS ${name} RUNTIME DESTINATION libexec/sandbatch)
endfunction()
