-- What the commands do.

local daemon = require("swarm.daemon")
local requests = require("swarm.requests")
local roster = require("swarm.roster")
local transcript = require("swarm.transcript")

local M = {}

local picked

local function new_key()
  return (assert(vim.uv.random(16)):gsub(".", function(byte)
    return ("%02x"):format(byte:byte())
  end))
end

local function choose(items, prompt, describe, on_choice)
  vim.ui.select(items, { prompt = prompt, format_item = describe }, function(item)
    return item and on_choice(item)
  end)
end

local function show(agent)
  picked = agent.id
  roster.watch()
  transcript.open(agent)
end

local function describe(agent)
  local is_usual = agent.state == "live" or agent.state == "asleep"
  local status = is_usual and agent.phase or agent.state
  local doing = daemon.one_line(roster.needs_person(agent) and agent.attention.detail or agent.task)
  return ("%-20s %-9s %-11s %s"):format(agent.name, agent.engine, status, doing)
end

-- Those who need you first, then the latest.
local function pick(on_agent)
  daemon.call("agent.list", {}, function(listing)
    if #listing.agents == 0 then
      return daemon.complain("There are no agents. :SwarmRun PROMPT starts one.")
    end
    table.sort(listing.agents, function(one, other)
      if roster.needs_person(one) ~= roster.needs_person(other) then
        return roster.needs_person(one)
      end
      return one.active_at > other.active_at
    end)
    choose(listing.agents, "Agent", describe, on_agent)
  end)
end

-- That of the transcript under the cursor, or the one last picked, or one picked now.
local function with_agent(on_agent)
  local id = vim.b.swarm_agent or picked
  if id then
    return daemon.call("agent.get", { agent = id }, on_agent)
  end
  pick(on_agent)
end

local function selection(command)
  local lines = vim.api.nvim_buf_get_lines(0, command.line1 - 1, command.line2, true)
  local text, fence = table.concat(lines, "\n"), "```"
  while text:find(fence, 1, true) do
    fence = fence .. "`"
  end
  local file = vim.api.nvim_buf_get_name(0)
  local place = file ~= "" and ("%s:%d-%d\n"):format(file, command.line1, command.line2) or ""
  return ("%s%s%s\n%s\n%s"):format(place, fence, vim.bo.filetype, text, fence)
end

local function with_prompt(command, on_prompt)
  local selected = command.range > 0 and "\n\n" .. selection(command) or ""
  if command.args ~= "" then
    return on_prompt(command.args .. selected)
  end
  vim.ui.input({ prompt = "Prompt: " }, function(typed)
    return typed and on_prompt(vim.trim(typed .. selected))
  end)
end

function M.open(command)
  if command.args == "" then
    return pick(show)
  end
  daemon.call("agent.get", { agent = command.args }, show)
end

function M.run(command)
  with_prompt(command, function(prompt)
    daemon.call("agent.spawn", {
      cwd = vim.fn.getcwd(),
      env = vim.fn.environ(),
      engine = vim.g.swarm_engine,
      prompt = prompt,
      key = new_key(),
    }, show)
  end)
end

function M.send(command)
  with_prompt(command, function(prompt)
    with_agent(function(agent)
      local params = { agent = agent.id, prompt = prompt, key = new_key() }
      daemon.call("agent.send", params, function(turn)
        show(agent)
        vim.notify(("swarm: Queued %s for %s."):format(turn.id, agent.name))
      end)
    end)
  end)
end

function M.answer()
  daemon.call("agent.list", {}, function(listing)
    local open = {}
    for _, agent in ipairs(listing.agents) do
      for _, request in ipairs(agent.requests) do
        open[#open + 1] = { agent = agent, request = request }
      end
    end
    local function ask(one)
      requests.ask(one.agent, one.request)
    end
    if #open == 0 then
      return daemon.complain("No agent is waiting for an answer.")
    elseif #open == 1 then
      return ask(open[1])
    end
    choose(open, "Request", function(one)
      return requests.heading(one.agent, one.request)
    end, ask)
  end)
end

function M.cancel()
  with_agent(function(agent)
    if type(agent.current_turn) ~= "string" then
      return daemon.complain(agent.name .. " has no unfinished turn.")
    end
    daemon.call("agent.cancel", { agent = agent.id, turn = agent.current_turn }, function()
      show(agent)
    end)
  end)
end

-- Such as "swarm: 1 needs you, 2 working". Empty when there is nothing to say.
function M.statusline()
  local counts, parts = roster.counts(), {}
  if counts.needing > 0 then
    table.insert(parts, counts.needing .. (counts.needing == 1 and " needs you" or " need you"))
  end
  if counts.working > 0 then
    table.insert(parts, counts.working .. " working")
  end
  local said = counts.is_down and "no daemon" or table.concat(parts, ", ")
  return said ~= "" and "swarm: " .. said or ""
end

return M
