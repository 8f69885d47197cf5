# Writes C that includes the files as they are, and lists them as src/models/built_in.h describes.
function(build_in_files list_name folder)
  set(assembly "")
  set(entries "")
  set(paths "")
  foreach(name IN LISTS ARGN)
    string(MAKE_C_IDENTIFIER "${list_name}_${name}" symbol)
    list(APPEND paths "${folder}/${name}")
    string(APPEND assembly
           "__asm__(\".pushsection .rodata\\n.balign 64\\n${symbol}:\\n.incbin \\\"${folder}/${name}\\\"\\n${symbol}_end:\\n.popsection\");\n"
           "extern __attribute__((visibility(\"hidden\"))) const uint8_t ${symbol}[], ${symbol}_end[];\n")
    string(APPEND entries "    {\"${name}\", ${symbol}, ${symbol}_end},\n")
  endforeach()
  set(source "${PROJECT_BINARY_DIR}/${list_name}.c")
  file(GENERATE OUTPUT "${source}" CONTENT
       "#include \"models/built_in.h\"\n${assembly}const built_in_file ${list_name}[] = {\n${entries}    {0},\n};\n")
  set_source_files_properties("${source}" PROPERTIES GENERATED TRUE OBJECT_DEPENDS "${paths}")
  target_sources(upper PRIVATE "${source}")
endfunction()
