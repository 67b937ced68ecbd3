#pragma once

// The Lua that changes entries. Each key of a tier holds one of these, always with a TTL:
//
//   V generation holder body     a value; `holder` is blank unless someone is refreshing it
//   L generation holder          a lease, or `l` once someone waits for it
//   W generation writer...       fences: each a writer's token and its deadline, in 13 digits
//   T server token               in a tag's key, in place of a value
//
// Ids, generations and tokens have 16 characters. The generation's key holds the server's id and
// the generation. Values and leases of another generation count as missing, which is how `clear`, a
// restart and a failover end them all. A fence's generation is blanked when writers overlap. A
// refresh's holder counts only while a key of its own, named by its token, has not expired.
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
local is_single_server, is_moving, is_full = place == 's', place == 'a', false

local blank, id_size, mark_size, deadline_size = '----------------', 16, 5, 13
local header_size, fence_size = 1 + 2 * id_size, id_size + deadline_size
local generation_at, holder_at = 2, 2 + id_size
-- A filter's header, and as much of a value as tells it from another: its header and its checksum.
local head_size = header_size + 8

local function kind_of(value) return value:sub(1, 1) end
local function generation_of(value) return value:sub(generation_at, holder_at - 1) end
local function holder_of(value) return value:sub(holder_at, header_size) end

-- The start of a value, or all of anything else.
local function head(key)
  local value = redis.pcall('GETRANGE', key, 0, head_size - 1)
  if type(value) ~= 'string' then
    if not value.err:find('WRONGTYPE') then error(value) end
    return ''
  end
  if kind_of(value) == 'W' then return redis.call('GET', key) end
  return value
end

-- The start of a key that is not declared.
local function undeclared(key)
  if is_moving then return '' end
  local value = redis.pcall('GETRANGE', key, 0, head_size - 1)
  if type(value) == 'string' then return value end
  is_moving = not value.err:find('WRONGTYPE')
  return ''
end

-- A write that a full Redis may refuse.
local function try_write(...)
  local reply = redis.pcall(...)
  if type(reply) ~= 'table' or not reply.err then return reply end
  if not reply.err:find('OOM ') then error(reply) end
  is_full = true
  return false
end

local function delete_strays()
  local home, is_away = tonumber(database_mark:sub(1, mark_size - 1), 16), false
  for database in redis.call('INFO', 'keyspace'):gmatch('db(%d+):') do
    if tonumber(database) ~= home and redis.pcall('SELECT', database).ok then
      is_away = true
      local mark = redis.pcall('GETRANGE', generation_key, id_size, id_size + mark_size - 1)
      if mark == database_mark then redis.call('DEL', generation_key) end
    end
  end
  if is_away then redis.call('SELECT', home) end
end

local function generation(create)
  local value = undeclared(generation_key)
  local stored_server, stored = value:sub(1, id_size), value:sub(id_size + 1)
  local mark = stored:sub(1, mark_size)
  local is_foreign = mark:sub(mark_size) == ':' and mark ~= database_mark
  if #stored == id_size and stored_server == server and not is_foreign then return stored end
  if is_single_server then delete_strays() end
  if is_moving or not create then return nil end
  local made = is_single_server and database_mark .. nonce:sub(mark_size + 1) or nonce
  return try_write('SET', generation_key, server .. made) and made or nil
end

local function own_channel(channel)
  return is_single_server and channel or channel .. '{' .. server:sub(1, id_size / 2)
end

local function now()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- Other writers' live fences, the last of their deadlines, and whether ours is live.
local function fences(value)
  local others, last, ours = '', 0, false
  if kind_of(value) ~= 'W' then return others, last, ours end
  local time = now()
  for at = holder_at, #value - fence_size + 1, fence_size do
    local fence = value:sub(at, at + fence_size - 1)
    local writer, deadline = fence:sub(1, id_size), tonumber(fence:sub(id_size + 1)) or 0
    if deadline > time and writer == token then
      ours = true
    elseif deadline > time then
      others, last = others .. fence, math.max(last, deadline)
    end
  end
  return others, last, ours
end

-- A full Redis lets a script go on once it has made a write that needs no memory.
local function reserve(key)
  redis.call('PEXPIRE', key, 60000)
end

local function put_fences(key, stamp, writers, last)
  redis.call('SET', key, 'W' .. stamp .. writers, 'PXAT', string.format('%.0f', last))
end

local filter, next_filter = generation_key .. ':filter', generation_key .. ':next'
local last_fence = generation_key .. ':fence'
local filter_size_at, filter_probes_at, first_filter_bit = 2 * id_size + 1, head_size, 8 * head_size

-- Sets a key's bits in a filter, or says whether they are all set.
local function probe(name, header, key, sets)
  local size = tonumber(header:sub(filter_size_at, filter_probes_at - 1), 16)
  local digest, words = redis.sha1hex(key), {}
  local at, step = tonumber(digest:sub(1, 10), 16), tonumber(digest:sub(11, 20), 16)
  for i = 1, tonumber(header:sub(filter_probes_at), 36) do
    local n, bit = #words, first_filter_bit + (at + i * step + i * i * i) % size
    words[n + 1], words[n + 2] = sets and 'SET' or 'GET', 'u1'
    words[n + 3], words[n + 4] = bit, sets and '1' or nil
  end
  local bits = redis.call(sets and 'BITFIELD' or 'BITFIELD_RO', name, unpack(words))
  return math.min(unpack(bits)) == 1
end

local function add_keys(name, header)
  local are_entries = #header == head_size and KEYS[1]:sub(1, 3) == 'cw:'
  for i = 1, are_entries and #KEYS or 0 do probe(name, header, KEYS[i], true) end
end

-- Ends a fence or a settling.
local function announce(channel, notice, is_news)
  if is_news then redis.call('PUBLISH', own_channel(channel), notice) end
  add_keys(filter, undeclared(filter))
  add_keys(next_filter, undeclared(next_filter))
  return is_moving and 'moving' or ''
end

local function is_lease(value)
  return #value == header_size and kind_of(value):upper() == 'L'
end
)lua";

inline constexpr std::array<std::string_view, 11> script_bodies = {
    // stamp_tags: each tag's token, which is blank while the tag is being written. A token that
    // there was no room for matches nothing later.
    R"lua(
local least_ttl = tonumber(ARGV[4])
local tokens, ttl = {}, string.format('%.0f', 2 * least_ttl)
for i = 1, #KEYS do
  local value = head(KEYS[i])
  if fences(value) ~= '' then
    tokens[i] = blank
  elseif #value == header_size and value:sub(1, holder_at - 1) == 'T' .. server then
    if redis.call('PTTL', KEYS[i]) < least_ttl then redis.call('PEXPIRE', KEYS[i], ttl) end
    tokens[i] = holder_of(value)
  else
    try_write('SET', KEYS[i], 'T' .. server .. nonce, 'PX', ttl)
    tokens[i] = nonce
  end
end
return table.concat(tokens)
)lua",

    // lease: a letter for each key, which `Reads::state_of` explains. The last arguments are the
    // heads that the caller has seen.
    R"lua(
local duration, is_refresh, first_seen = ARGV[4], ARGV[5] == '1', 6
local current, answers, header = generation(true), {}, undeclared(filter)
local lease = current and 'L' .. current .. token

local function try(key, seen)
  if not current and not is_full then return 'w' end
  if lease and seen == '' and header == '' and try_write('SET', key, lease, 'NX', 'PX', duration) then
    return 'y'
  end
  local value = head(key)
  local is_current, holder = generation_of(value) == current, holder_of(value)
  local is_value = is_current and kind_of(value) == 'V'
  if fences(value) ~= '' then return 'w' end
  if is_current and is_lease(value) then
    if holder == token then return 'y' end
    redis.pcall('SETRANGE', key, 0, 'l')
    return 'l'
  end
  if is_value and is_refresh and holder == token then return 'y' end
  if is_value and value ~= seen then return 'm' end
  if is_value and is_refresh then
    if holder ~= blank and undeclared(generation_key .. ':' .. holder) ~= '' then return 'l' end
    local is_held = try_write('SET', generation_key .. ':' .. token, 'refreshing', 'PX', duration)
    return is_held and try_write('SETRANGE', key, holder_at - 1, token) and 'y' or 'f'
  end
  if header:sub(1, id_size) == current and not is_value and not probe(filter, header, key) then
    return 'a'
  end
  return lease and try_write('SET', key, lease, 'PX', duration) and 'y' or 'f'
end

for i = 1, #KEYS do answers[i] = try(KEYS[i], ARGV[first_seen + i - 1]) end
return table.concat(answers)
)lua",

    // extend
    R"lua(
local duration = ARGV[4]
for i = 1, #KEYS do
  local value = head(KEYS[i])
  if is_lease(value) and holder_of(value) == token then redis.call('PEXPIRE', KEYS[i], duration) end
end
redis.pcall('PEXPIRE', generation_key .. ':' .. token, duration)
return ''
)lua",

    // fill: a letter for each key, which has a TTL, a draft and a body as its arguments. A draft is
    // the name of a key that has the body, after room for the header.
    R"lua(
local channel, first_ttl = ARGV[4], 5
local current, answers, is_awaited = generation(false), {}, false
for i = 1, #KEYS do
  local key, value = KEYS[i], head(KEYS[i])
  local ttl, draft, body = unpack(ARGV, first_ttl + 3 * (i - 1), first_ttl + 3 * i - 1)
  local is_ours = holder_of(value) == token and kind_of(value) ~= 'W'
  local may_store = is_ours and ttl ~= '0' and generation_of(value) == current
  local stored = false
  if draft == '' then
    stored = may_store and try_write('SET', key, 'V' .. current .. blank .. body, 'PX', ttl)
  elseif undeclared(draft) == '' then
    may_store = may_store and not is_moving
  elseif may_store then
    redis.call('PEXPIRE', draft, ttl)
    redis.call('SETRANGE', draft, 0, 'V' .. current)
    stored = redis.call('RENAME', draft, key)
  else
    redis.call('DEL', draft)
  end
  if is_ours and not stored then
    if is_lease(value) then redis.call('DEL', key) else try_write('SETRANGE', key, holder_at - 1, blank) end
  end
  is_awaited = is_awaited or (is_ours and kind_of(value) == 'l')
  answers[i] = stored and 'y' or may_store and 'f' or 'm'
end
if is_awaited then redis.call('PUBLISH', own_channel(channel), '') end
return table.concat(answers)
)lua",

    // fence
    R"lua(
local channel, notice, duration, is_again = ARGV[4], ARGV[5], ARGV[6], ARGV[7] == '1'
local deadline, is_news = now() + duration, false
for i = 1, #KEYS do
  local value = head(KEYS[i])
  local others, last, ours = fences(value)
  reserve(KEYS[i])
  local stamp = blank
  if ours then
    stamp = generation_of(value)
  elseif others == '' and not is_again then
    stamp = generation(true) or blank
  end
  put_fences(KEYS[i], stamp, others .. token .. string.format('%013.0f', deadline),
      math.max(last, deadline))
  is_news = is_news or not ours
end
local answer = announce(channel, notice, is_news)
undeclared(last_fence)
if not is_moving and redis.call('PTTL', last_fence) < tonumber(duration) then
  redis.call('SET', last_fence, '', 'PX', duration)
end
return answer
)lua",

    // settle. Where our fence stood throughout, in one generation, nobody has cached anything since
    // its notice, so no second is needed.
    R"lua(
local channel, notice, lease_duration = ARGV[4], ARGV[5], ARGV[6]
local current, is_news, ended = generation(false), false, {}
for i = 1, #KEYS do
  local key, value = KEYS[i], head(KEYS[i])
  local others, last, ours = fences(value)
  local has_stood = ours and generation_of(value) == current
  if others ~= '' then
    reserve(key)
    put_fences(key, blank, others, last)
  elseif has_stood and lease_duration ~= '0' then
    reserve(key)
    redis.call('SET', key, 'L' .. current .. token, 'PX', lease_duration)
  else
    ended[#ended + 1] = key
  end
  is_news = is_news or not has_stood
end
if #ended > 0 then redis.call('DEL', unpack(ended)) end
return announce(channel, notice, is_news)
)lua",

    // claim: '' or the objection. An ousted journal stays listed, or it could come back and flush
    // its old rows over newer ones.
    R"lua(
local own_index, own_count, description, takes_over = ARGV[4], ARGV[5], ARGV[6], ARGV[7] == '1'
redis.call('HDEL', KEYS[1], '')  -- As reserve does, for a full Redis.
local owners = redis.call('HGETALL', KEYS[1])
local claim, is_recorded = own_index .. '/' .. own_count .. ' ' .. description, false
for i = 1, #owners, 2 do
  local journal, its_claim = owners[i], owners[i + 1]
  local index, count = its_claim:match('^(%d+)/(%d+) ')
  if journal == token then
    if not index and not takes_over then return its_claim end
    is_recorded = its_claim == claim
  elseif index and (index == own_index or count ~= own_count) then
    if not takes_over then return 'partition ' .. its_claim end
    redis.call('HSET', KEYS[1], journal, 'this journal was taken over; partition ' .. claim)
  end
end
if not is_recorded then redis.call('HSET', KEYS[1], token, claim) end
return ''
)lua",

    // begin_filter: the milliseconds that the fences set so far may last.
    R"lua(
local bits, probes, digits = ARGV[4], ARGV[5], '0123456789abcdefghijklmnopqrstuvwxyz'
local shape = string.format('%08x', bits) .. digits:sub(probes + 1, probes + 1)
local current = generation(true)
undeclared(next_filter)
undeclared(last_fence)
if is_moving then return '0' end
local unsettled = math.max(redis.call('PTTL', last_fence), 0)
-- Without a generation Redis is full, and this says so.
redis.call('SET', next_filter, (current or blank) .. token .. shape, 'PX', unsettled + 600000)
redis.call('SETBIT', next_filter, first_filter_bit + bits, 0)
return tostring(unsettled)
)lua",

    // fill_filter: y, or n if the filter is no longer ours.
    R"lua(
local is_complete = ARGV[4] == '1'
local ours = (generation(false) or blank) .. token
local header, serving = undeclared(next_filter), undeclared(filter)
if is_moving then return 'n' end
if header:sub(1, #ours) ~= ours then return serving:sub(1, #ours) == ours and 'y' or 'n' end
add_keys(next_filter, header)
if is_complete then
  redis.call('RENAME', next_filter, filter)
  redis.call('PERSIST', filter)
else
  redis.call('PEXPIRE', next_filter, 600000)
end
return 'y'
)lua",

    // clear: ends the generation of a server that is in no cluster, in whatever database it is.
    R"lua(
redis.call('UNLINK', generation_key)
delete_strays()
return ''
)lua",

    // check: tries each command that a tier sends, or its scripts do,
    // in a way that changes nothing. The entry, the tag and the token are unused ones. Returns
    // pairs of a command and its error; the caller knows which errors matter.
    R"lua(
local plain_channel, entry, tag, owners = ARGV[4], ARGV[5], ARGV[6], ARGV[7]
local spare = generation_key .. ':' .. token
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
for _, channel in ipairs({plain_channel, own_channel(plain_channel)}) do
  -- An empty notice is harmless, but from Redis 7 the listeners can be spared it.
  local is_known, is_allowed = pcall(redis.acl_check_cmd, 'PUBLISH', channel, '')
  if not (is_known and is_allowed) then try('PUBLISH', channel, '') end
end
return problems
)lua",
};

}  // namespace cachewright::detail::redis
