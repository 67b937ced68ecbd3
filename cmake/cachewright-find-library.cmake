# The body of a Find module: defines <package>::<package> from one header and, with NAMES, one library.
macro(cachewright_find_library package header)
  cmake_parse_arguments(wanted "" "" "NAMES;SUFFIXES" ${ARGN})
  find_path(${package}_INCLUDE_DIR ${header} PATH_SUFFIXES ${wanted_SUFFIXES})
  set(wanted_variables ${package}_INCLUDE_DIR)
  if(wanted_NAMES)
    find_library(${package}_LIBRARY NAMES ${wanted_NAMES} NAMES_PER_DIR PATH_SUFFIXES ${wanted_SUFFIXES})
    list(PREPEND wanted_variables ${package}_LIBRARY)
  endif()
  mark_as_advanced(${wanted_variables})
  include(FindPackageHandleStandardArgs)
  find_package_handle_standard_args(${package} REQUIRED_VARS ${wanted_variables})
  if(${package}_FOUND AND NOT TARGET ${package}::${package})
    add_library(${package}::${package} INTERFACE IMPORTED)
    set_target_properties(${package}::${package} PROPERTIES
                          INTERFACE_LINK_LIBRARIES "${${package}_LIBRARY}"
                          INTERFACE_INCLUDE_DIRECTORIES "${${package}_INCLUDE_DIR}")
  endif()
endmacro()
