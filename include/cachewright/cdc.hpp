#pragma once

// Follows writes that bypass the cache, from the binlog or from CDC messages. Needs the MySQL
// client and simdjson: link `cachewright::cdc`. The queues are in `cdc/kafka.hpp` and
// `cdc/rabbitmq.hpp`.

#include "cachewright/cdc/binlog/source.hpp"
#include "cachewright/cdc/consumer.hpp"
#include "cachewright/cdc/file_source.hpp"
#include "cachewright/mysql.hpp"
