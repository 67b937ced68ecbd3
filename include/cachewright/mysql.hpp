#pragma once

// MySQL and MariaDB as a store. Needs libmysqlclient or MariaDB Connector/C: link
// `cachewright::mysql`.

#include "cachewright/cachewright.hpp"
#include "cachewright/mysql/client.hpp"
#include "cachewright/mysql/table.hpp"
