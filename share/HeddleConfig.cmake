# find_package(Heddle) defines this function:
#
#   heddle_add_library(<name> <file.tile> [TARGETS <gpu>...] [OPTIONS <option>...] [PYTHON])
#
# It makes a library of the file's launcher. What links it can include <name>.h. With PYTHON the library is a
# shared one, and <name>.py is written beside it. TARGETS defaults to HEDDLE_TARGETS.

if(CMAKE_VERSION VERSION_LESS 3.20)
  message(FATAL_ERROR "Heddle needs CMake 3.20 or later, for depfiles")
endif()

find_program(HEDDLE_EXECUTABLE heddle HINTS "${CMAKE_CURRENT_LIST_DIR}/../../../bin" REQUIRED)
set(HEDDLE_TARGETS sm_90a CACHE STRING "The GPUs that Heddle compiles for")

cmake_policy(PUSH)
cmake_policy(VERSION 3.20)

function(heddle_add_library name source)
  cmake_parse_arguments(PARSE_ARGV 2 arg "PYTHON" "" "TARGETS;OPTIONS")
  if(NOT arg_TARGETS)
    set(arg_TARGETS ${HEDDLE_TARGETS})
  endif()
  list(JOIN arg_TARGETS "," targets)
  get_filename_component(source "${source}" ABSOLUTE)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/heddle/${name}")
  set(stem "${folder}/${name}")
  file(MAKE_DIRECTORY "${folder}")

  set(outputs "${stem}.c" "${stem}.h")
  set(kind STATIC)
  if(arg_PYTHON)
    list(APPEND outputs "${stem}.py")
    set(kind SHARED)
  endif()
  list(TRANSFORM outputs PREPEND "-o" OUTPUT_VARIABLE output_options)
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND "${HEDDLE_EXECUTABLE}" "${source}" -t ${targets} ${arg_OPTIONS} ${output_options} -MD -MF "${stem}.d"
    DEPENDS "${source}" "${HEDDLE_EXECUTABLE}"
    DEPFILE "${stem}.d"
    COMMENT "Compiling Heddle kernels of ${name}"
    VERBATIM)

  add_library(${name} ${kind} ${outputs})
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if(NOT "C" IN_LIST languages)
    set_source_files_properties("${stem}.c" PROPERTIES LANGUAGE CXX)
  endif()
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON LIBRARY_OUTPUT_DIRECTORY "${folder}")
  target_include_directories(${name} PUBLIC "${folder}")
  target_link_libraries(${name} PUBLIC ${CMAKE_DL_LIBS} pthread)
endfunction()

cmake_policy(POP)
