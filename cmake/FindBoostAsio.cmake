# Defines BoostAsio::BoostAsio.
include("${CMAKE_CURRENT_LIST_DIR}/cachewright-find-library.cmake")
cachewright_find_library(BoostAsio boost/asio/bind_cancellation_slot.hpp)
if(BoostAsio_FOUND)
  set_target_properties(BoostAsio::BoostAsio PROPERTIES INTERFACE_COMPILE_DEFINITIONS CACHEWRIGHT_BOOST_ASIO)
endif()
