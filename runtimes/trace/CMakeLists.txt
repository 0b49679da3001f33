# The readers of gVisor's messages. protobuf-c is linked statically, so that no command starts more slowly for it.
find_program(PROTOC_C protoc-c)
find_library(PROTOBUF_C_STATIC libprotobuf-c.a)
if(NOT PROTOC_C OR NOT PROTOBUF_C_STATIC)
    message(FATAL_ERROR "protobuf-c was not found: install libprotobuf-c-dev and protobuf-c-compiler")
endif()

add_custom_command(
    OUTPUT points.pb-c.c points.pb-c.h
    COMMAND ${PROTOC_C} --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --c_out=. points.proto
    DEPENDS points.proto
    VERBATIM)
add_library(trace_points STATIC points.pb-c.c)
target_compile_options(trace_points PRIVATE -w)
target_include_directories(trace_points SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(trace_points PUBLIC ${PROTOBUF_C_STATIC})
