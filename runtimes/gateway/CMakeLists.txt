pkg_check_modules(CURL REQUIRED IMPORTED_TARGET GLOBAL libcurl>=7.80)
find_library(HTTP_PARSER http_parser)
if(NOT HTTP_PARSER)
    message(FATAL_ERROR "libhttp_parser was not found: install libhttp-parser-dev")
endif()

# A program apart from sandbatch, whose every start would otherwise pay for loading libcurl.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(gateway STATIC ${sources})
target_link_libraries(gateway PUBLIC runtimes PkgConfig::CURL ${HTTP_PARSER})

file(GLOB_RECURSE data CONFIGURE_DEPENDS *.json)
embed(gateway ${data})

helper_program(sandbatch-gateway gateway)
