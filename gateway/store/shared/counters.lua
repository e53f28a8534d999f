-- The counters of every node. `counters.py` states the rules.
--
-- One hash has all that cannot be read from the ledger, so it is either whole or gone:
--   server         the run of Redis that wrote it
--   cursor         the last ledger id counted; absent until every node has joined
--   generation     part of each account's key, so that accounts go when this hash does
--   seen           when each node was last heard from
--   node:NODE      the token of its latest joining
--   hold:CALL      a reservation: its node, accounts and amounts (`demand`)
--   held:ACCOUNT   how many reservations it has (`holds`), and their summed amounts
-- What an account has spent is a key of its own, which may expire or be evicted at any time.

local state, call = KEYS[1], cmsgpack.unpack(ARGV[2])
local cursor, generation = unpack(redis.call('HMGET', state, 'cursor', 'generation'))
cursor = tonumber(cursor)

local ACCOUNT_SECONDS = 600
local LAG_SECONDS = 60  -- as in `quota/counters.py`

-- Lua's numbers are doubles, so an amount is a pair: billions, and the rest.
local BILLION, ZERO = 1e9, {0, 0}

local function add(a, b, sign)
  local rest = a[2] + sign * b[2]
  local carry = math.floor(rest / BILLION)
  return {a[1] + sign * b[1] + carry, rest - carry * BILLION}
end

local function add_each(sums, amounts, sign)
  for at, amount in ipairs(amounts) do sums[at] = add(sums[at] or ZERO, amount, sign) end
end

local function get(field)
  local packed = redis.call('HGET', state, field)
  return packed and cmsgpack.unpack(packed)
end

local function set(field, value)
  if value then redis.call('HSET', state, field, cmsgpack.pack(value))
  else redis.call('HDEL', state, field) end
end

local function apply(reservation, sign)
  for _, name in ipairs(reservation.accounts) do
    local reserved = get('held:' .. name) or {holds = 0, sums = {}}
    reserved.holds = reserved.holds + sign
    add_each(reserved.sums, reservation.demand, sign)
    set('held:' .. name, reserved.holds > 0 and reserved)
  end
  set('hold:' .. reservation.id, sign > 0 and reservation)
end

local function release(id)
  local reservation = get('hold:' .. id)
  if reservation then apply(reservation, -1) end
end

local function drop(node)
  for _, field in ipairs(redis.call('HKEYS', state)) do
    local reservation = field:sub(1, 5) == 'hold:' and get(field)
    if reservation and reservation.node == node then apply(reservation, -1) end
  end
  set('node:' .. node, false)
end

local function renew()
  local time, seen = redis.call('TIME'), get('seen') or {}
  seen[call.node] = time[1] + time[2] / 1e6
  set('seen', seen)
  return seen
end

local function joined() return get('node:' .. call.node) == call.token end

-- An account is {upto, windows, horizon}: its spend in the ledger's rows up to an id, and the last
-- second in which any of them counts. While it has no windows it is being loaded, and `upto` is
-- the row that the load must reach.
--
-- Its `parts` have the same fields, and each counts only the rows of a `tier`, of some `models`,
-- or in the `span` of a billing period. They share its key, so no row can miss one. A part that
-- no check has `asked` for lately is dropped.
local accounts, changed = {}, {}

local function key_of(name) return state .. ':' .. generation .. ':' .. name end

local function account_of(name)
  if accounts[name] == nil then
    local packed = redis.call('GET', key_of(name))
    accounts[name] = packed and cmsgpack.unpack(packed)
  end
  return accounts[name]
end

-- Moves an account to the caller's windows. Gives the seconds by which it is ahead of them.
local function turn(name, account)
  if account.span then return 0 end
  local minute = account.windows.minute
  local ahead = minute and minute.mark - call.periods.minute[1] or 0
  if ahead > 0 and ahead <= LAG_SECONDS then return ahead end
  for window, kept in pairs(account.windows) do
    local mark, start = unpack(call.periods[window])
    if mark ~= kept.mark then
      if start <= (account.horizon or start) then  -- it may have spend, which the ledger knows
        account.windows, changed[name] = nil, true
        account.upto = math.max(account.upto, cursor)
        break
      end
      kept.mark, kept.sums = mark, {}
    end
  end
  return 0
end

local function count_in(row, name, account)
  if row.id <= account.upto then return end
  local ahead = account.windows and turn(name, account)
  account.upto, changed[name] = row.id, true
  account.horizon = account.horizon and math.max(account.horizon, row.second)
  for window, kept in pairs(account.windows or {}) do
    local start, ending
    if account.span then start, ending = unpack(account.span)
    else start, ending = unpack(call.periods[window], 2) end
    if row.second >= start and row.second < ending + ahead then add_each(kept.sums, row.spend, 1) end
  end
end

local function count_row(row, name)
  local account = account_of(name)
  if not account then return end
  count_in(row, name, account)
  for part_name, part in pairs(account.parts or {}) do
    if math.abs(call.periods.minute[2] - part.asked) > 2 * ACCOUNT_SECONDS then
      account.parts[part_name], changed[name] = nil, true
    elseif (not part.tier or part.tier == row.tier) and (not part.models or part.models[row.model]) then
      count_in(row, name, part)
    end
  end
end

-- The account or the part that a check reads. One that is not there starts being loaded.
local function meter_of(check)
  local name, wanted, now = check.account, check.part, call.periods.minute[2]
  if not account_of(name) then accounts[name], changed[name] = {upto = cursor}, true end
  local account = accounts[name]
  if not wanted then return account end
  account.parts = account.parts or {}
  local part = account.parts[wanted.name]
    or {upto = cursor, tier = wanted.tier, models = wanted.models, span = wanted.span}
  if not part.asked or math.abs(now - part.asked) > ACCOUNT_SECONDS / 2 then
    account.parts[wanted.name], part.asked, changed[name] = part, now, true
  end
  return part
end

local operations = {}

function operations.ping() return true end

function operations.join()
  -- After a restart or a failover, whatever is here may be an old copy.
  if (call.verify and get('server') ~= call.server) or call.afresh then redis.call('DEL', state) end
  set('server', call.server)
  if (get('node:' .. call.node) or 0) > call.token then return false end
  drop(call.node)
  for _, reservation in ipairs(call.holds) do apply(reservation, 1) end
  set('node:' .. call.node, call.token)
  renew()
  return true
end

function operations.renew()
  if joined() then renew() end
  return true
end

function operations.sync()
  if not joined() then return false end
  local seen, alive, complete = renew(), {}, true
  for node, counting in pairs(call.members) do
    if counting and not seen[node] then complete = false end
  end
  if complete and not cursor then
    cursor = call.last_id
    redis.call('HSET', state, 'cursor', cursor, 'generation', call.generation)
  end
  for node, time in pairs(seen) do
    if math.abs(seen[call.node] - time) <= call.lease then
      alive[#alive + 1] = node
    elseif call.members[node] == nil and (cursor or call.last_id) >= call.last_id then
      drop(node)
      seen[node] = nil
      set('seen', seen)
    end
  end
  return {cursor = cursor, alive = alive}
end

function operations.reserve()
  if call.hold and joined() then release(call.hold.id) end
  if not (cursor and joined()) then return {} end
  local used, absent, granted = {}, {}, true
  for at, check in ipairs(call.checks) do
    local spent, reserved = ZERO, get('held:' .. (check.holder or check.account))
    reserved = reserved and reserved.sums[check.held] or ZERO
    if check.window then
      local account = meter_of(check)
      if account.windows then turn(check.account, account) end
      if account.windows then spent = account.windows[check.window].sums[check.spent]
      else absent[#absent + 1] = at end
    end
    used[at] = {spent or ZERO, reserved}
    if check.room and add(check.room, add(spent or ZERO, reserved, 1), -1)[1] < 0 then
      granted = false
    end
  end
  if #absent > 0 then return {absent = absent} end
  if granted and call.hold then apply(call.hold, 1) end
  return {granted = granted, used = used}
end

function operations.install()
  local account = cursor and joined() and account_of(call.account)
  if account and call.part then account = (account.parts or {})[call.part.name] end
  if account and not account.windows and call.upto >= account.upto then
    account.upto, account.windows, changed[call.account] = call.upto, call.windows, true
    account.horizon = call.horizon
  end
  return true
end

function operations.count()
  if cursor and call.after > cursor then return {cursor = cursor, gap = true} end
  for _, id in ipairs(call.released) do release(id) end
  for _, row in ipairs(call.rows) do
    if cursor and row.id > cursor then
      for _, name in ipairs(row.accounts) do count_row(row, name) end
      cursor = row.id
    end
    if row.call then release(row.call) end
  end
  if cursor then redis.call('HSET', state, 'cursor', cursor) end
  return {cursor = cursor, gap = false}
end

local reply = operations[ARGV[1]]()
for name in pairs(changed) do
  redis.call('SET', key_of(name), cmsgpack.pack(accounts[name]), 'EX', ACCOUNT_SECONDS)
end
return cmsgpack.pack(reply)
