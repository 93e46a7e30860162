local workloads = {}

function workloads.square()
  local sum = 0.0
  for at = 1, 4000000 do sum = sum + (at + 0.5) ^ 2 end
end

function workloads.constructors()
  for at = 1, 500000 do local _ = { left = at, top = at, right = at, bottom = at, depth = at, weight = at } end
end

function workloads.gsub()
  local text, replacement = ("word "):rep(200), ("a long stretch of plain text, "):rep(8) .. "%0"
  for _ = 1, 1500 do text:gsub("%w+", replacement) end
end

workloads[arg[1]]()
