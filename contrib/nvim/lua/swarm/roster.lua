-- A true picture of all agents, kept from one subscription.

local daemon = require("swarm.daemon")

local M = {}

local agents, is_watching, is_down = {}, false, false

local function changed()
  vim.cmd("redrawstatus!")
  vim.api.nvim_exec_autocmds("User", { pattern = "SwarmChanged", modeline = false })
end

local follower = {}

function follower.snapshot(snapshot)
  agents, is_down = {}, false
  for _, agent in ipairs(snapshot.agents) do
    agents[agent.id] = agent
  end
  changed()
end

function follower.event(event)
  if event.type == "agent.updated" then
    agents[event.agent] = vim.tbl_extend("force", agents[event.agent] or {}, event.changes)
  elseif event.type == "agent.removed" then
    agents[event.agent] = nil
  end
  changed()
end

function follower.down(complaint)
  if not is_down then
    agents, is_down = {}, true
    daemon.complain(complaint)
    changed()
  end
end

function M.watch()
  if not is_watching then
    is_watching = true
    vim.schedule(function() -- A status line may not start programs or print while it is drawn.
      daemon.follow({ types = { "agent.updated", "agent.removed" } }, follower)
    end)
  end
end

-- The daemon decides. JSON's null is vim.NIL, which Lua takes for true.
function M.needs_person(agent)
  return type(agent.attention) == "table"
end

function M.counts()
  M.watch()
  local counts = { needing = 0, working = 0, is_down = is_down }
  for _, agent in pairs(agents) do
    if M.needs_person(agent) then
      counts.needing = counts.needing + 1
    elseif agent.phase == "working" or (agent.phase == "queued" and agent.state ~= "held") then
      counts.working = counts.working + 1
    end
  end
  return counts
end

function M.names(prefix)
  M.watch()
  local names = {}
  for _, agent in pairs(agents) do
    names[#names + 1] = vim.startswith(agent.name, prefix) and agent.name or nil
  end
  table.sort(names)
  return names
end

return M
