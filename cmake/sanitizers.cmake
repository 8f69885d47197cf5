# Builds that look for mistakes. docs/testing.md says how to run them.
set(GESSO_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
option(GESSO_FUZZ "Link the fuzz targets with libFuzzer, which needs Clang" OFF)

if(GESSO_FUZZ AND NOT GESSO_SANITIZE)
  set(GESSO_SANITIZE address,undefined,float-cast-overflow)
endif()

# Every instruction set has the same kernels. Checking the portable ones finds their mistakes, and leaves the others
# quick enough for whole models. The fuzzers check them all, but learn nothing from their branches.
set(is_kernel "$<BOOL:$<FILTER:$<TARGET_PROPERTY:NAME>,INCLUDE,^kernels_>>")
set(is_portable "$<STREQUAL:$<TARGET_PROPERTY:NAME>,kernels_portable>")
set(is_checked "$<OR:$<BOOL:${GESSO_FUZZ}>,$<NOT:${is_kernel}>,${is_portable}>")

if(GESSO_SANITIZE)
  set(CMAKE_BUILD_TYPE Sanitize)
  set(checks -O1 -g1 -fno-omit-frame-pointer -fsanitize=${GESSO_SANITIZE} -fno-sanitize-recover=all -DSANITIZED)
  # An empty list is NULL and a count of zero. Clang's check would object to their sum, which every compiler defines.
  if(CMAKE_C_COMPILER_ID STREQUAL Clang)
    list(APPEND checks -fno-sanitize=pointer-overflow)
  endif()
  add_compile_options("$<${is_checked}:${checks}>" "$<$<NOT:${is_checked}>:-O2>")
  add_link_options(-fsanitize=${GESSO_SANITIZE})
endif()

if(GESSO_FUZZ)
  add_compile_options($<$<NOT:${is_kernel}>:-fsanitize=fuzzer-no-link>)
endif()
