-- Passes values of every kind through the function `take`. Usage: values.lua SEED ROUNDS
math.randomseed(tonumber(arg[1]))

-- Nothing but a tracer would call any of these.
local traps = 0
local trap = {}
for _, name in ipairs({ "__index", "__len", "__pairs", "__tostring", "__eq", "__call" }) do
  trap[name] = function() traps = traps + 1 end
end

local function take(value, other)
  return value
end

local function nest(depth, wrap)
  local value = 1e-310
  for _ = 1, depth do value = wrap(value) end
  return value
end

local wide = {}
for number = 1, 200000 do wide["key" .. number] = number end
local leaves = {
  true, 0, math.mininteger, 0 / 0, math.huge, "", "\0\27\255", ("é"):rep(4000000), print, take, io.stdout,
  coroutine.create(take), _G, wide,
  nest(50000, function(inner) return { inner } end),
  nest(60, function(inner) return { inner, again = inner } end),
}

local function generate(depth)
  if depth == 0 or math.random(4) == 1 then return leaves[math.random(#leaves)] end
  local value = {}
  for place = 1, math.random(0, 3) do value[place] = generate(depth - 1) end
  value.key, value[{}] = generate(depth - 1), math.random(2) == 1 and value or nil
  return math.random(3) == 1 and setmetatable(value, trap) or value
end

local function descend(depth)
  return (depth == 0 and take(wide, "missing") or descend(depth - 1))
end

for _ = 1, tonumber(arg[2]) do take(generate(4), generate(1)) end
descend(10000)
print(traps .. " traps")
