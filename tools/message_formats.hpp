#pragma once

#include <map>
#include <string>

#include "cachewright/cdc/messages/decoder.hpp"

namespace tool {

inline const std::map<std::string, cachewright::MessageFormat> message_formats{
    {"canal", cachewright::MessageFormat::canal},
    {"debezium", cachewright::MessageFormat::debezium},
    {"maxwell", cachewright::MessageFormat::maxwell}};

}  // namespace tool
