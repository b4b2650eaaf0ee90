-- Print what the plug-in's fold makes of the events on standard input.

local fold, entries = dofile(arg[1]).new(), {}
for line in io.lines() do
  vim.list_extend(entries, vim.deepcopy(fold:take(vim.json.decode(line))))
end
local queued = vim.tbl_map(function(prompt)
  return prompt.event.turn
end, fold.queued)
io.write(vim.json.encode({ entries = entries, queued = queued }))
