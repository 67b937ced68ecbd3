# The body of a Find module: defines <package>::<package> from one header and one library.
macro(cachewright_find_library package header)
  cmake_parse_arguments(wanted "" "" "NAMES;SUFFIXES" ${ARGN})
  find_path(${package}_INCLUDE_DIR ${header} PATH_SUFFIXES ${wanted_SUFFIXES})
  find_library(${package}_LIBRARY NAMES ${wanted_NAMES} NAMES_PER_DIR PATH_SUFFIXES ${wanted_SUFFIXES})
  mark_as_advanced(${package}_INCLUDE_DIR ${package}_LIBRARY)
  include(FindPackageHandleStandardArgs)
  find_package_handle_standard_args(${package} REQUIRED_VARS ${package}_LIBRARY ${package}_INCLUDE_DIR)
  if(${package}_FOUND AND NOT TARGET ${package}::${package})
    add_library(${package}::${package} UNKNOWN IMPORTED)
    set_target_properties(${package}::${package} PROPERTIES
                          IMPORTED_LOCATION "${${package}_LIBRARY}"
                          INTERFACE_INCLUDE_DIRECTORIES "${${package}_INCLUDE_DIR}")
  endif()
endmacro()
