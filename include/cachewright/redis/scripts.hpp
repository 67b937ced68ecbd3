#pragma once

// The Lua that changes entries. Each key of a tier holds one of these, always with a TTL:
//
//   V generation holder body     a value; `holder` is blank unless someone is refreshing it
//   L generation holder          a lease, or `l` once someone waits for it
//   W generation writer...       write intents: each a token and its deadline, in 13 digits
//   T server token               in a tag's key, in place of a value
//
// Ids, generations and tokens have 16 characters. The generation's key holds the server's id and
// the generation. Values and leases of another generation count as missing, which is how `clear`, a
// restart and a failover end them all. An intent's generation is blanked when writers overlap.
//
// SWAPDB can take a generation away, with its entries, and bring it back after a write. So a new
// generation begins with its database's mark. A script that finds none of its own deletes those
// with that mark from the other databases. A generation without a mark is an earlier build's, and
// counts.
//
// A Bloom filter is one string, so that it is never lost in part: its generation, its builder's
// token, its size in 8 hexadecimal digits, its probes in 1 of base 36, and then the bits.
//
// The generation and the filter share the entry's slot, but are not declared as keys: Redis refuses
// a command whose keys lie on two servers while a slot moves. They are then out of reach, so
// nothing is cached, while fences and invalidations go on.

#include <array>
#include <cstdint>
#include <string_view>

namespace cachewright::detail::redis {

enum class Script : std::uint8_t {
  stamp_tags,
  lease,
  extend,
  fill,
  fence,
  settle,
  claim,
  begin_filter,
  fill_filter,
  clear,
  check
};

/// Every script's ARGV starts with a `Batch::stamp`, the caller's token, and the generation's key.
inline constexpr std::string_view script_prelude = R"lua(
local server, nonce, place = ARGV[1]:sub(1, 16), ARGV[1]:sub(17, 32), ARGV[1]:sub(33, 33)
local database_mark = ARGV[1]:sub(34)
local token, generation_key = ARGV[2], ARGV[3]
local blank, is_moving = '----------------', place == 'a'

-- The start of a value, or all of anything else.
local function head(key)
  local value = redis.pcall('GETRANGE', key, 0, 40)
  if type(value) ~= 'string' then
    if not value.err:find('WRONGTYPE') then error(value) end
    return ''
  end
  if value:byte() == 87 then return redis.call('GET', key) end
  return value
end

-- The start of a key that is not declared.
local function side(key)
  if is_moving then return '' end
  local value = redis.pcall('GETRANGE', key, 0, 40)
  if type(value) == 'string' then return value end
  is_moving = not value.err:find('WRONGTYPE')
  return ''
end

local function delete_strays()
  local home, is_away = tonumber(database_mark:sub(1, 4), 16), false
  for database in redis.call('INFO', 'keyspace'):gmatch('db(%d+):') do
    if tonumber(database) ~= home and redis.pcall('SELECT', database).ok then
      is_away = true
      if redis.pcall('GETRANGE', generation_key, 16, 20) == database_mark then
        redis.call('DEL', generation_key)
      end
    end
  end
  if is_away then redis.call('SELECT', home) end
end

local function generation(create)
  local value = side(generation_key)
  local stored_server, stored = value:sub(1, 16), value:sub(17)
  local is_foreign = stored:sub(5, 5) == ':' and stored:sub(1, 5) ~= database_mark
  if #value == 32 and stored_server == server and not is_foreign then return stored end
  if place == 's' then delete_strays() end
  if is_moving or not create then return nil end
  local made = place == 's' and database_mark .. nonce:sub(6) or nonce
  redis.call('SET', generation_key, server .. made)
  return made
end

local function own_channel()
  return place == 's' and ARGV[4] or ARGV[4] .. '{' .. server:sub(1, 8)
end

local function publish(notice)
  redis.call('PUBLISH', own_channel(), notice)
end

local function now()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- Other writers' live intents, the last of their deadlines, and whether ours is live.
local function intents(value)
  local others, last, ours = '', 0, false
  if value:byte() ~= 87 then return others, last, ours end
  local time = now()
  for at = 18, #value - 28, 29 do
    local deadline = tonumber(value:sub(at + 16, at + 28)) or 0
    if deadline > time and value:sub(at, at + 15) == token then
      ours = true
    elseif deadline > time then
      others, last = others .. value:sub(at, at + 28), math.max(last, deadline)
    end
  end
  return others, last, ours
end

-- A full Redis lets a script go on once it has made a write that needs no memory.
local function reserve(key)
  redis.call('PEXPIRE', key, 60000)
end

local function put_intents(key, stamp, writers, last)
  redis.call('SET', key, 'W' .. stamp .. writers, 'PXAT', string.format('%.0f', last))
end

local filter, next_filter = generation_key .. ':filter', generation_key .. ':next'
local last_fence = generation_key .. ':fence'

-- Sets a key's bits in a filter, or says whether they are all set.
local function probe(name, header, key, sets)
  local size, digest, words = tonumber(header:sub(33, 40), 16), redis.sha1hex(key), {}
  local at, step = tonumber(digest:sub(1, 10), 16), tonumber(digest:sub(11, 20), 16)
  for i = 1, tonumber(header:sub(41), 36) do
    local n = #words
    words[n + 1], words[n + 2] = sets and 'SET' or 'GET', 'u1'
    words[n + 3], words[n + 4] = 328 + (at + i * step + i * i * i) % size, sets and '1' or nil
  end
  local bits = redis.call(sets and 'BITFIELD' or 'BITFIELD_RO', name, unpack(words))
  return math.min(unpack(bits)) == 1
end

local function add_keys(name, header)
  for i = 1, #header == 41 and KEYS[1]:sub(1, 3) == 'cw:' and #KEYS or 0 do
    probe(name, header, KEYS[i], true)
  end
end

-- Ends a fence or a settling.
local function announce(is_news)
  if is_news then publish(ARGV[5]) end
  add_keys(filter, side(filter))
  add_keys(next_filter, side(next_filter))
  return is_moving and 'moving' or ''
end

local function is_lease(value)
  return #value == 33 and value:sub(1, 1):upper() == 'L'
end
)lua";

inline constexpr std::array<std::string_view, 11> script_bodies = {
    // stamp_tags(ttl): each tag's token, which is blank while the tag is being written.
    R"lua(
local tokens, ttl = {}, string.format('%.0f', 2 * ARGV[4])
for i = 1, #KEYS do
  local value = head(KEYS[i])
  if intents(value) ~= '' then
    tokens[i] = blank
  elseif #value == 33 and value:sub(1, 17) == 'T' .. server then
    if redis.call('PTTL', KEYS[i]) < tonumber(ARGV[4]) then redis.call('PEXPIRE', KEYS[i], ttl) end
    tokens[i] = value:sub(18)
  else
    redis.call('SET', KEYS[i], 'T' .. server .. nonce, 'PX', ttl)
    tokens[i] = nonce
  end
end
return table.concat(tokens)
)lua",

    // lease(duration, refresh, head seen...): a letter for each key.
    R"lua(
local current, answers, header = generation(true), {}, side(filter)
local lease = current and 'L' .. current .. token

local function try(key, seen)
  if not current then return 'w' end
  if seen == '' and header == '' and redis.call('SET', key, lease, 'NX', 'PX', ARGV[4]) then return 'y' end
  local value = head(key)
  local is_current, holder = value:sub(2, 17) == current, value:sub(18, 33)
  local is_value = is_current and value:sub(1, 1) == 'V'
  if intents(value) ~= '' then return 'w' end
  if is_current and is_lease(value) then
    if holder == token then return 'y' end
    redis.pcall('SETRANGE', key, 0, 'l')
    return 'l'
  end
  if is_value and value ~= seen then return 'm' end
  if is_value and ARGV[5] == '1' then
    if holder ~= blank then return 'l' end
    redis.call('SETRANGE', key, 17, token)
  elseif header:sub(1, 16) == current and not is_value and not probe(filter, header, key) then
    return 'a'
  else
    redis.call('SET', key, lease, 'PX', ARGV[4])
  end
  return 'y'
end

for i = 1, #KEYS do answers[i] = try(KEYS[i], ARGV[i + 5]) end
return table.concat(answers)
)lua",

    // extend(duration)
    R"lua(
for i = 1, #KEYS do
  local value = head(KEYS[i])
  if is_lease(value) and value:sub(18) == token then redis.call('PEXPIRE', KEYS[i], ARGV[4]) end
end
return ''
)lua",

    // fill(channel, (ttl, draft, body)...): y or n for each key. A draft is the name of a key that
    // has the body, after room for the header.
    R"lua(
local current, answers, is_awaited = generation(false), {}, false
for i = 1, #KEYS do
  local key, value, ttl, draft = KEYS[i], head(KEYS[i]), ARGV[3 * i + 2], ARGV[3 * i + 3]
  local is_ours = value:sub(18, 33) == token and value:sub(1, 1) ~= 'W'
  local stored = is_ours and ttl ~= '0' and value:sub(2, 17) == current
  if draft == '' then
    stored = stored and redis.pcall('SET', key, 'V' .. current .. blank .. ARGV[3 * i + 4], 'PX', ttl).ok
  elseif side(draft) == '' then
    stored = false
  elseif stored then
    redis.call('PEXPIRE', draft, ttl)
    redis.call('SETRANGE', draft, 0, 'V' .. current)
    redis.call('RENAME', draft, key)
  else
    redis.call('DEL', draft)
  end
  if is_ours and not stored and is_lease(value) then redis.call('DEL', key) end
  is_awaited = is_awaited or (is_ours and value:sub(1, 1) == 'l')
  answers[i] = stored and 'y' or 'n'
end
if is_awaited then publish('') end
return table.concat(answers)
)lua",

    // fence(channel, notice, duration, again)
    R"lua(
local deadline, is_news = now() + ARGV[6], false
for i = 1, #KEYS do
  local value = head(KEYS[i])
  local others, last, ours = intents(value)
  reserve(KEYS[i])
  local stamp = blank
  if ours then
    stamp = value:sub(2, 17)
  elseif others == '' and ARGV[7] == '0' then
    stamp = generation(true) or blank
  end
  put_intents(KEYS[i], stamp, others .. token .. string.format('%013.0f', deadline),
      math.max(last, deadline))
  is_news = is_news or not ours
end
local answer = announce(is_news)
side(last_fence)
if not is_moving and redis.call('PTTL', last_fence) < tonumber(ARGV[6]) then
  redis.call('SET', last_fence, '', 'PX', ARGV[6])
end
return answer
)lua",

    // settle(channel, notice, lease duration or 0, unused). Where our intent stood throughout, in
    // one generation, nobody has cached anything since the fence's notice, so no second is needed.
    R"lua(
local current, is_news, ended = generation(false), false, {}
for i = 1, #KEYS do
  local key, value = KEYS[i], head(KEYS[i])
  local others, last, ours = intents(value)
  if others ~= '' then
    reserve(key)
    put_intents(key, blank, others, last)
  elseif ours and ARGV[6] ~= '0' and value:sub(2, 17) == current then
    reserve(key)
    redis.call('SET', key, 'L' .. value:sub(2, 17) .. token, 'PX', ARGV[6])
  else
    ended[#ended + 1] = key
  end
  is_news = is_news or not ours or value:sub(2, 17) ~= current
end
if #ended > 0 then redis.call('DEL', unpack(ended)) end
return announce(is_news)
)lua",

    // claim(index, count, description, take over): '' or the objection. An ousted journal stays
    // listed, or it could come back and flush its old rows over newer ones.
    R"lua(
redis.call('HDEL', KEYS[1], '')  -- As reserve does, for a full Redis.
local owners = redis.call('HGETALL', KEYS[1])
local claim, is_recorded = ARGV[4] .. '/' .. ARGV[5] .. ' ' .. ARGV[6], false
for i = 1, #owners, 2 do
  local index, count = owners[i + 1]:match('^(%d+)/(%d+) ')
  if owners[i] == token then
    if not index and ARGV[7] ~= '1' then return owners[i + 1] end
    is_recorded = owners[i + 1] == claim
  elseif index and (index == ARGV[4] or count ~= ARGV[5]) then
    if ARGV[7] ~= '1' then return 'partition ' .. owners[i + 1] end
    redis.call('HSET', KEYS[1], owners[i], 'this journal was taken over; partition ' .. claim)
  end
end
if not is_recorded then redis.call('HSET', KEYS[1], token, claim) end
return ''
)lua",

    // begin_filter(bits, probes): the milliseconds that the fences set so far may last.
    R"lua(
local shape = string.format('%08x', ARGV[4]) .. ('0123456789abcdefghijklmnopqrstuvwxyz'):sub(ARGV[5] + 1, ARGV[5] + 1)
local current = generation(true)
side(next_filter)
side(last_fence)
if is_moving then return '0' end
local unsettled = math.max(redis.call('PTTL', last_fence), 0)
redis.call('SET', next_filter, current .. token .. shape, 'PX', unsettled + 600000)
redis.call('SETBIT', next_filter, 328 + ARGV[4], 0)
return tostring(unsettled)
)lua",

    // fill_filter(is complete): y, or n if the filter is no longer ours.
    R"lua(
local ours = (generation(false) or blank) .. token
local header, serving = side(next_filter), side(filter)
if is_moving then return 'n' end
if header:sub(1, 32) ~= ours then return serving:sub(1, 32) == ours and 'y' or 'n' end
add_keys(next_filter, header)
if ARGV[4] == '1' then
  redis.call('RENAME', next_filter, filter)
  redis.call('PERSIST', filter)
else
  redis.call('PEXPIRE', next_filter, 600000)
end
return 'y'
)lua",

    // clear(): ends the generation of a server that is in no cluster, in whatever database it is.
    R"lua(
redis.call('UNLINK', generation_key)
delete_strays()
return ''
)lua",

    // check(channel, entry, tag, owners): tries each command that a tier sends, or its scripts do,
    // in a way that changes nothing. The entry, the tag and the token are unused ones. Returns
    // pairs of a command and its error; the caller knows which errors matter.
    R"lua(
local entry, tag, owners, spare = ARGV[5], ARGV[6], ARGV[7], generation_key .. ':' .. token
local problems = {}
local function try(name, first, ...)
  local reply = first and redis.pcall(name, first, ...) or not first and redis.pcall(name)
  if type(reply) == 'table' and reply.err then
    problems[#problems + 1] = {first and name .. ' ' .. first or name, reply.err}
  end
end

try('TIME')
try('GETRANGE', generation_key, 0, 0)
for _, key in ipairs({entry, tag, spare}) do
  for _, name in ipairs({'MGET', 'GET', 'PTTL', 'DEL'}) do try(name, key) end
  try('GETRANGE', key, 0, 0)
  try('SET', key, '', 'XX')
  try('SETRANGE', key, 0, '')
  try('PEXPIRE', key, 1)
  try('RENAME', key, key)
end
for _, name in ipairs({'UNLINK', 'PERSIST', 'BITFIELD', 'BITFIELD_RO'}) do try(name, spare) end
try('SETBIT', spare, -1, 0)
try('HGETALL', owners)
try('HDEL', owners, token)
try('HSET', owners, token, '', 'a field without a value')
for _, channel in ipairs({ARGV[4], own_channel()}) do
  -- An empty notice is harmless, but from Redis 7 the listeners can be spared it.
  local is_known, is_allowed = pcall(redis.acl_check_cmd, 'PUBLISH', channel, '')
  if not (is_known and is_allowed) then try('PUBLISH', channel, '') end
end
return problems
)lua",
};

}  // namespace cachewright::detail::redis
