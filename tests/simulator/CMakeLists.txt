# It has one thread, so there is nothing for ThreadSanitizer to see.
if(CMAKE_CXX_FLAGS_DEBUG MATCHES "sanitize=thread")
  return()
endif()

add_executable(simulator main.cpp world.cpp)
target_include_directories(simulator PRIVATE ..)
target_link_libraries(simulator PRIVATE cachewright::journal)

set(seeds 1000)
if(CMAKE_CXX_FLAGS_DEBUG MATCHES "sanitize")
  set(seeds 200)
endif()
add_test(NAME simulator COMMAND simulator 0 ${seeds})
add_test(NAME simulator_replay COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check $<TARGET_FILE:simulator>)
