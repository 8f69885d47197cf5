# libgesso.so and libgesso.a.
set(model_folders networks sources imported engines addons int8 convert)
list(TRANSFORM model_folders PREPEND models/)
add_rooms(upper imaging formats onnx models ${model_folders} sampling diffusion api)
set(packages jansson libutf8proc libxxhash libcrypto zlib yaml-0.1)

# Swaps the sources that match a pattern for one that says what is missing.
function(leave_out pattern stand_in)
  get_target_property(sources upper SOURCES)
  list(FILTER sources EXCLUDE REGEX "/src/(${pattern})\\.c$")
  set_target_properties(upper PROPERTIES SOURCES "${sources};src/${stand_in}")
endfunction()

if(GESSO_HUB)
  list(APPEND packages libcurl)
else()
  leave_out("formats/http" formats/left_out/http.c)
endif()

if(GESSO_CODECS)
  list(APPEND packages libpng libjpeg libwebp libwebpdemux libwebpmux lcms2)
else()
  leave_out("formats/(png|jpeg|webp|colour|exif)" formats/left_out/codecs.c)
endif()

if(GESSO_ONNX)
  list(APPEND packages libprotobuf-c)
else()
  leave_out("onnx/[^/]+|models/imported/(imported[^/]*|onnx_documents|onnx_roles)|models/convert/convert_onnx"
            models/left_out/onnx.c)
endif()

find_package(PkgConfig REQUIRED)
pkg_check_modules(DEPENDENCIES IMPORTED_TARGET ${packages})
if(NOT DEPENDENCIES_FOUND)
  message(FATAL_ERROR "Libraries are missing. docs/install.md lists them, and 'make demo' installs them.")
endif()
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
set(library_dependencies PkgConfig::DEPENDENCIES ${core_dependencies})
target_link_libraries(upper PRIVATE PkgConfig::DEPENDENCIES)
set(library_objects ${core_objects} $<TARGET_OBJECTS:upper>)

if(GESSO_ONNX)
  set(schema_folder ${PROJECT_BINARY_DIR})
  find_program(PROTOC_C protoc-c REQUIRED)
  add_custom_command(
    OUTPUT onnx.pb-c.c onnx.pb-c.h
    COMMAND ${PROTOC_C} --c_out=. --proto_path=${PROJECT_SOURCE_DIR}/src/onnx onnx.proto
    DEPENDS src/onnx/onnx.proto)
  add_custom_target(schema DEPENDS onnx.pb-c.h)
  add_dependencies(upper schema)
  target_sources(upper PRIVATE ${PROJECT_BINARY_DIR}/onnx.pb-c.c)
else()
  set(schema_folder ${PROJECT_SOURCE_DIR}/src/models/left_out)
endif()
target_include_directories(upper SYSTEM PRIVATE ${schema_folder})

include(cmake/built_in.cmake)
build_in_files(clip_vocabulary_files "${PROJECT_SOURCE_DIR}/data" clip-merges.txt)
if(GESSO_DEMO_MODEL)
  file(GLOB_RECURSE demo_files CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/models/demo" models/demo/*.json
       models/demo/*.txt models/demo/*.safetensors)
endif()
build_in_files(demo_model_files "${PROJECT_SOURCE_DIR}/models/demo" ${demo_files})

add_library(gesso_shared SHARED ${library_objects})
set_target_properties(gesso_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

# The archive holds one object in which only gesso.h's names are global, so that ours cannot clash with a program's.
add_library(internals STATIC ${library_objects})
target_include_directories(internals INTERFACE include src ${schema_folder})
target_link_libraries(internals INTERFACE ${library_dependencies})
add_custom_command(
  OUTPUT gesso.o
  COMMAND ${CMAKE_LINKER} -r --whole-archive $<TARGET_FILE:internals> -o gesso.o
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden gesso.o
  DEPENDS internals)
add_library(gesso_static STATIC ${PROJECT_BINARY_DIR}/gesso.o)

foreach(library gesso_shared gesso_static)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME gesso LINKER_LANGUAGE C)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE "$<BUILD_INTERFACE:${library_dependencies}>")
endforeach()
