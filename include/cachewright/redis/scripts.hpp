#pragma once

// The Lua that changes entries. Each key of a tier holds one of these, always with a TTL:
//
//   V generation holder body     a value; `holder` is blank unless someone is refreshing it
//   L generation holder          a lease, or `l` once someone waits for it
//   W generation writer...       write intents: each a token and its deadline, in 13 digits
//   T token                      in a tag's key, in place of a value
//
// Generations and tokens have 16 characters. KEYS[1] holds the server's run id and the tier's
// generation. Values and leases of another generation count as missing, which is how `clear`, a
// restart and a failover end them all. An intent's generation is blanked when writers overlap.
//
// A Bloom filter is one string, so that it is never lost in part: its generation, its builder's
// token, its size in 8 hexadecimal digits, its probes in 1 of base 36, and then the bits.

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
  fill_filter
};

/// Every script's ARGV starts with the run id, a nonce, and the caller's token.
inline constexpr std::string_view script_prelude = R"lua(
local server, nonce, token = ARGV[1], ARGV[2], ARGV[3]
local blank = '----------------'

-- The start of a value, or all of anything else.
local function head(key)
  local value = redis.pcall('GETRANGE', key, 0, 40)
  if type(value) ~= 'string' then return '' end
  if value:sub(1, 1) == 'W' then return redis.call('GET', key) end
  return value
end

local function generation(create)
  local value = head(KEYS[1])
  if #value == 32 and value:sub(1, 16) == server then return value:sub(17) end
  if not create then return nil end
  redis.call('SET', KEYS[1], server .. nonce)
  return nonce
end

local function now()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- Other writers' live intents, the last of their deadlines, and whether ours is live.
local function intents(value)
  local others, last, ours = '', 0, false
  if value:sub(1, 1) ~= 'W' then return others, last, ours end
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

local function put_intents(key, stamp, writers, last)
  redis.call('SET', key, 'W' .. stamp .. writers, 'PXAT', string.format('%.0f', last))
end

local filter, next_filter, last_fence = KEYS[1] .. ':filter', KEYS[1] .. ':next', KEYS[1] .. ':fence'

-- Sets a key's bits in a filter, or says whether they are all set.
local function probe(name, header, key, sets)
  local size, digest, words = tonumber(header:sub(33, 40), 16), redis.sha1hex(key), {}
  local at, step = tonumber(digest:sub(1, 10), 16), tonumber(digest:sub(11, 20), 16)
  for i = 1, tonumber(header:sub(41), 36) do
    local n = #words
    words[n + 1], words[n + 2] = sets and 'SET' or 'GET', 'u1'
    words[n + 3], words[n + 4] = 328 + (at + i * step) % size, sets and '1' or nil
  end
  local bits = redis.call(sets and 'BITFIELD' or 'BITFIELD_RO', name, unpack(words))
  return math.min(unpack(bits)) == 1
end

local function add_to_filters()
  for _, name in ipairs({filter, next_filter}) do
    local header = head(name)
    for i = 2, #header == 41 and #KEYS or 0 do
      if KEYS[i]:sub(1, 3) == 'cw:' then probe(name, header, KEYS[i], true) end
    end
  end
end

local function is_lease(value)
  return #value == 33 and value:sub(1, 1):upper() == 'L'
end
)lua";

inline constexpr std::array<std::string_view, 9> script_bodies = {
    // stamp_tags(ttl): each tag's token, or '' while the tag is being written.
    R"lua(
local tokens = {}
for i = 2, #KEYS do
  local value = head(KEYS[i])
  local ttl = string.format('%.0f', 2 * ARGV[4])
  if intents(value) ~= '' then
    tokens[i - 1] = ''
  elseif #value == 17 and value:sub(1, 1) == 'T' then
    if redis.call('PTTL', KEYS[i]) < tonumber(ARGV[4]) then redis.call('PEXPIRE', KEYS[i], ttl) end
    tokens[i - 1] = value:sub(2)
  else
    redis.call('SET', KEYS[i], 'T' .. nonce, 'PX', ttl)
    tokens[i - 1] = nonce
  end
end
return tokens
)lua",

    // lease(duration, refresh, head seen...): a letter for each key.
    R"lua(
local current, answers, header = generation(true), {}, head(filter)
for i = 2, #KEYS do
  local key, value, answer = KEYS[i], head(KEYS[i]), 'y'
  local is_current, holder = value:sub(2, 17) == current, value:sub(18, 33)
  local is_value = is_current and value:sub(1, 1) == 'V'
  if intents(value) ~= '' then
    answer = 'w'
  elseif is_current and is_lease(value) then
    if holder ~= token then
      answer = 'l'
      redis.pcall('SETRANGE', key, 0, 'l')
    end
  elseif is_value and value ~= ARGV[i + 4] then
    answer = 'm'
  elseif is_value and ARGV[5] == '1' then
    if holder == blank then redis.call('SETRANGE', key, 17, token) else answer = 'l' end
  elseif header:sub(1, 16) == current and not is_value and not probe(filter, header, key) then
    answer = 'a'
  else
    redis.call('SET', key, 'L' .. current .. token, 'PX', ARGV[4])
  end
  answers[i - 1] = answer
end
return table.concat(answers)
)lua",

    // extend(duration)
    R"lua(
for i = 2, #KEYS do
  local value = head(KEYS[i])
  if is_lease(value) and value:sub(18) == token then redis.call('PEXPIRE', KEYS[i], ARGV[4]) end
end
return ''
)lua",

    // fill(channel, (ttl, body)...): y or n for each key.
    R"lua(
local current, answers, is_awaited = generation(false), {}, false
for i = 2, #KEYS do
  local key, value, ttl = KEYS[i], head(KEYS[i]), ARGV[2 * i + 1]
  local is_ours = value:sub(18, 33) == token and value:sub(1, 1) ~= 'W'
  local stored = is_ours and ttl ~= '0' and value:sub(2, 17) == current and
      redis.pcall('SET', key, 'V' .. current .. blank .. ARGV[2 * i + 2], 'PX', ttl).ok
  if is_ours and not stored and is_lease(value) then redis.call('DEL', key) end
  is_awaited = is_awaited or (is_ours and value:sub(1, 1) == 'l')
  answers[i - 1] = stored and 'y' or 'n'
end
if is_awaited then redis.call('PUBLISH', ARGV[4], '') end
return table.concat(answers)
)lua",

    // fence(channel, notice, duration, again). A full Redis lets a script go on once it has
    // deleted something, so writes need no free memory.
    R"lua(
local deadline, is_news = now() + ARGV[6], false
for i = 2, #KEYS do
  local value = head(KEYS[i])
  local others, last, ours = intents(value)
  redis.call('DEL', KEYS[i])
  local stamp = blank
  if ours then
    stamp = value:sub(2, 17)
  elseif others == '' and ARGV[7] == '0' then
    stamp = generation(true)
  end
  put_intents(KEYS[i], stamp, others .. token .. string.format('%013.0f', deadline),
      math.max(last, deadline))
  is_news = is_news or not ours
end
if redis.call('PTTL', last_fence) < tonumber(ARGV[6]) then
  redis.call('SET', last_fence, '', 'PX', ARGV[6])
end
add_to_filters()
if is_news then redis.call('PUBLISH', ARGV[4], ARGV[5]) end
return ''
)lua",

    // settle(channel, notice, everything, lease duration or 0). Where our intent stood throughout,
    // nobody has cached anything since the fence's notice, so no second one is needed.
    R"lua(
local is_news = ARGV[6] == '1'
if is_news then redis.call('UNLINK', KEYS[1], filter, next_filter) end
for i = 2, #KEYS do
  local value = head(KEYS[i])
  local others, last, ours = intents(value)
  redis.call('DEL', KEYS[i])
  if others ~= '' then
    put_intents(KEYS[i], blank, others, last)
  elseif ours and ARGV[7] ~= '0' and value:sub(2, 17) == generation(false) then
    redis.call('SET', KEYS[i], 'L' .. value:sub(2, 17) .. token, 'PX', ARGV[7])
  end
  is_news = is_news or not ours
end
add_to_filters()
if is_news then redis.call('PUBLISH', ARGV[4], ARGV[5]) end
return ''
)lua",

    // claim(index, count, description, take over): '' or the objection. An ousted journal stays
    // listed, or it could come back and flush its old rows over newer ones.
    R"lua(
local owners = redis.call('HGETALL', KEYS[2])
local claim, is_recorded = ARGV[4] .. '/' .. ARGV[5] .. ' ' .. ARGV[6], false
for i = 1, #owners, 2 do
  local index, count = owners[i + 1]:match('^(%d+)/(%d+) ')
  if owners[i] == token then
    if not index and ARGV[7] ~= '1' then return owners[i + 1] end
    is_recorded = owners[i + 1] == claim
  elseif index and (index == ARGV[4] or count ~= ARGV[5]) then
    if ARGV[7] ~= '1' then return 'partition ' .. owners[i + 1] end
    redis.call('HSET', KEYS[2], owners[i], 'this journal was taken over; partition ' .. claim)
  end
end
if not is_recorded then redis.call('HSET', KEYS[2], token, claim) end
return ''
)lua",

    // begin_filter(bits, probes): the milliseconds that the fences set so far may last.
    R"lua(
local shape = string.format('%08x', ARGV[4]) .. ('0123456789abcdefghijklmnopqrstuvwxyz'):sub(ARGV[5] + 1, ARGV[5] + 1)
local unsettled = math.max(redis.call('PTTL', last_fence), 0)
redis.call('SET', next_filter, generation(true) .. token .. shape, 'PX', unsettled + 600000)
redis.call('SETBIT', next_filter, 328 + ARGV[4], 0)
return tostring(unsettled)
)lua",

    // fill_filter(is complete): y, or n if the filter is no longer ours.
    R"lua(
local ours = (generation(false) or blank) .. token
local header = head(next_filter)
if header:sub(1, 32) ~= ours then return head(filter):sub(1, 32) == ours and 'y' or 'n' end
for i = 2, #KEYS do probe(next_filter, header, KEYS[i], true) end
if ARGV[4] == '1' then
  redis.call('RENAME', next_filter, filter)
  redis.call('PERSIST', filter)
else
  redis.call('PEXPIRE', next_filter, 600000)
end
return 'y'
)lua",
};

}  // namespace cachewright::detail::redis
