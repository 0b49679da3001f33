file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/main.c)
list(FILTER sources EXCLUDE REGEX "/batch/(doctor/probe|serve/program)/")
file(GLOB_RECURSE assets CONFIGURE_DEPENDS *.py *.html *.css *.js *.json *.yaml)

# A front door's commands/NAME.c defines command_NAME, so those folders are the list of commands.
file(GLOB commands CONFIGURE_DEPENDS */commands/*.c)
list(TRANSFORM commands REPLACE "^.*/(.+)[.]c$" "\\1")
list(SORT commands)
set(declarations "")
set(addresses "")
foreach(name IN LISTS commands)
    string(APPEND declarations "extern const struct command command_${name};\n")
    string(APPEND addresses "    &command_${name},\n")
endforeach()
configure_file(cli/all_commands.c.in all_commands.c @ONLY)

add_library(batch STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/all_commands.c)
embed(batch ${assets})
target_link_libraries(batch PUBLIC jobs store runtimes)
# Only its headers: client/remote_connection.c loads the library.
target_include_directories(batch PRIVATE $<TARGET_PROPERTY:PkgConfig::CURL,INTERFACE_INCLUDE_DIRECTORIES>)

add_executable(sandbatch main.c)
target_link_libraries(sandbatch PRIVATE batch)
set_target_properties(sandbatch PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${SANDBATCH_BIN_DIR})
install(TARGETS sandbatch RUNTIME DESTINATION bin)

# The program is of no use without the helpers that it starts.
foreach(helper IN ITEMS sandbatch-guest sandbatch-gateway sandbatch-docker-guard)
    if(TARGET ${helper} AND NOT SANDBATCH_SANITIZE_THREADS)
        add_dependencies(sandbatch ${helper})
    endif()
endforeach()

# A folder with its own CMakeLists.txt is a separate program.
file(GLOB programs CONFIGURE_DEPENDS */*/CMakeLists.txt)
foreach(program IN LISTS programs)
    get_filename_component(folder ${program} DIRECTORY)
    add_subdirectory(${folder})
endforeach()
