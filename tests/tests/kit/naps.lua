local function inner(ms)
  os.execute("sleep " .. (ms - 1) / 1000)
  return 2 * ms
end

local function outer(ms)
  return inner(ms + 1) + 1
end

for _, nap in ipairs({ 0, 30, 0 }) do
  outer(nap)
end
