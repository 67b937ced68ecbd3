# Either libmysqlclient or MariaDB Connector/C.
include("${CMAKE_CURRENT_LIST_DIR}/cachewright-find-library.cmake")
cachewright_find_library(MySQLClient mysql.h NAMES mysqlclient mariadb SUFFIXES mysql mariadb)
