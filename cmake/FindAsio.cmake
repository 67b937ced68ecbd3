# Defines Asio::Asio, for standalone Asio.
include("${CMAKE_CURRENT_LIST_DIR}/cachewright-find-library.cmake")
cachewright_find_library(Asio asio/bind_cancellation_slot.hpp)
if(Asio_FOUND)
  # Asio 1.22 does not know that clang has coroutines.
  set_target_properties(Asio::Asio PROPERTIES INTERFACE_COMPILE_DEFINITIONS ASIO_HAS_CO_AWAIT=1)
endif()
