-- Says its process id, and serves for ever in a coroutine that is older than any tracer.

local function step()
  coroutine.yield()
end

local function serve()
  step()
end

local turn = coroutine.wrap(function()
  while true do serve() end
end)
turn()
print(io.open("/proc/self/stat"):read("n"))
io.stdout:flush()
while true do
  turn()
  os.execute("sleep 0.01")
end
