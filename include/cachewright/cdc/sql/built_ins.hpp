#pragma once

#include "cachewright/cdc/sql/lexer.hpp"

namespace cachewright::detail::cdc {

/// Whether a word before a parenthesis is a keyword, a type or a function that both servers have
/// built in. Any other may be a stored function, which can write to any table.
[[nodiscard]] inline bool is_built_in(const Token& word) noexcept {
  return word.is(
      // Keywords and types
      "values value and or not in is as on using by set where having when then else case between "
      "like regexp rlike xor div mod exists all any some distinct select union from join index key "
      "partition over row interval match against binary char decimal datetime "
      // Aggregates
      "avg bit_and bit_or bit_xor count group_concat max min sum "
      // Conditions and conversions
      "cast coalesce convert default greatest if ifnull isnull least nullif "
      // Numbers
      "abs ceil ceiling conv exp floor ln log pow power rand round sign sqrt truncate "
      // Text and digests
      "ascii char_length concat concat_ws crc32 elt field find_in_set format from_base64 hex instr "
      "lcase left length locate lower lpad ltrim md5 mid quote repeat replace reverse right rpad "
      "rtrim sha sha1 sha2 space substr substring substring_index to_base64 trim ucase unhex upper "
      // JSON
      "json_array json_contains json_extract json_insert json_object json_remove json_replace "
      "json_set json_unquote "
      // Time
      "adddate convert_tz curdate current_date current_time current_timestamp curtime date "
      "date_add date_format date_sub datediff day from_unixtime hour localtime localtimestamp "
      "microsecond minute month now second str_to_date subdate sysdate time timediff timestamp "
      "timestampadd timestampdiff to_days unix_timestamp utc_date utc_time utc_timestamp week year "
      // The session
      "connection_id current_user database inet_aton inet_ntoa last_insert_id name_const user uuid "
      "uuid_short version");
}

}  // namespace cachewright::detail::cdc
