-- Calls that end in every way that Lua has. `mark(N)` is called N deep, counting itself and the chunk.

local function mark(depth) return nil end

local function fib(n)
  if n < 2 then return n end
  local sum = fib(n - 1) + fib(n - 2)
  return sum
end

local function spin(turns)
  if turns == 0 then mark(3) return end
  return spin(turns - 1)
end

local function sink(levels)
  if levels == 0 then error("deep") end
  sink(levels - 1)
end

local closer = function()
  mark(3)
end

local function guarded()
  local _ <close> = setmetatable({}, { __close = closer })
  sink(2)
end

local function produce()
  for _ = 1, 3 do
    mark(2)
    coroutine.yield()
  end
end

local shop = {}
function shop:order(basket, count)
  return basket, count
end

assert(fib(15) == 610)
spin(100000)
mark(2)
assert(not pcall(sink, 4))
mark(2)
assert(not pcall(guarded))
mark(2)
local turn = coroutine.wrap(produce)
for _ = 1, 4 do
  turn()
  mark(2)
end
assert(not coroutine.resume(coroutine.create(sink), 3))
assert(not pcall(coroutine.wrap(sink), 1))
mark(2)
local basket = { owner = { name = "Zoë" } }
for place = 1, 20 do basket[place] = { place } end
shop:order(basket, 2.5)
