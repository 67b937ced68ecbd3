# Defines each adapter's target, such as cachewright::redis, where its dependencies are found, and
# cachewright_<adapter>_FOUND and _NEEDS. Serves both the source tree and an installed package.

function(cachewright_add_adapter adapter needs)
  list(PREPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
  set(cachewright_${adapter}_NEEDS "${needs}" PARENT_SCOPE)
  set(cachewright_${adapter}_FOUND FALSE PARENT_SCOPE)
  set(libraries "")
  while(ARGN)
    list(POP_FRONT ARGN package library)
    find_package(${package} MODULE QUIET)
    if(NOT TARGET ${library})
      if(NOT cachewright_FIND_QUIETLY)
        message(STATUS "cachewright::${adapter} is not available: it needs ${needs}")
      endif()
      return()
    endif()
    list(APPEND libraries ${library})
  endwhile()
  if(NOT TARGET cachewright::${adapter})
    # Not imported, so that it is visible wherever cachewright::cachewright is used from.
    add_library(cachewright-${adapter} INTERFACE)
    add_library(cachewright::${adapter} ALIAS cachewright-${adapter})
    target_link_libraries(cachewright-${adapter} INTERFACE cachewright::cachewright ${libraries})
  endif()
  set(cachewright_${adapter}_FOUND TRUE PARENT_SCOPE)
endfunction()

cachewright_add_adapter(redis "hiredis and xxHash" Hiredis Hiredis::Hiredis XxHash XxHash::XxHash)
cachewright_add_adapter(mysql "libmysqlclient or MariaDB Connector/C" MySQLClient MySQLClient::MySQLClient)
cachewright_add_adapter(journal "SQLite and xxHash" SQLite3 SQLite3::SQLite3 XxHash XxHash::XxHash)
set(cachewright_cdc_packages MySQLClient MySQLClient::MySQLClient SimdJson SimdJson::SimdJson)
cachewright_add_adapter(cdc "a MySQL client and simdjson" ${cachewright_cdc_packages})
cachewright_add_adapter(kafka "a MySQL client, simdjson and librdkafka" ${cachewright_cdc_packages}
                        LibRdKafka LibRdKafka::LibRdKafka)
cachewright_add_adapter(rabbitmq "a MySQL client, simdjson, rabbitmq-c and OpenSSL" ${cachewright_cdc_packages}
                        RabbitMqC RabbitMqC::RabbitMqC OpenSSL OpenSSL::SSL)
cachewright_add_adapter(tls "OpenSSL" OpenSSL OpenSSL::SSL)
