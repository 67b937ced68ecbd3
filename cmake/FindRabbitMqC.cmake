# Defines RabbitMqC::RabbitMqC.
include("${CMAKE_CURRENT_LIST_DIR}/cachewright-find-library.cmake")
cachewright_find_library(RabbitMqC amqp.h NAMES rabbitmq)
