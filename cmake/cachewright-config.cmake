# find_package(cachewright [COMPONENTS redis tls mysql journal cdc kafka rabbitmq asio boost_asio])

include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/cachewright-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/cachewright-adapters.cmake")

foreach(cachewright_component IN LISTS cachewright_FIND_COMPONENTS)
  if(cachewright_FIND_REQUIRED_${cachewright_component} AND NOT TARGET cachewright::${cachewright_component})
    set(cachewright_FOUND FALSE)
    if(DEFINED cachewright_${cachewright_component}_NEEDS)
      set(cachewright_NOT_FOUND_MESSAGE
          "cachewright::${cachewright_component} needs ${cachewright_${cachewright_component}_NEEDS}")
    else()
      set(cachewright_NOT_FOUND_MESSAGE "cachewright has no component ${cachewright_component}")
    endif()
  endif()
endforeach()
