-- Fold an agent's events into the entries of its transcript. It touches no buffer.
--
-- trio_swarm/frontends/shared/transcript.py is the same fold in Python, and says why one is needed.
-- One file of events in the tests holds the two to the same result.

local STATES = { held = "is held", stopped = "was stopped", failed = "failed to start" }
local KEPT_OUTPUT = 8000

local Fold = {}
Fold.__index = Fold

function Fold.new()
  -- `queued` lists the prompts that wait, in the order in which they will run.
  return setmetatable({ queued = {}, tools = {}, request_titles = {} }, Fold)
end

-- `event` is the one that began the entry.
local function entry(kind, event, text, status)
  return { kind = kind, event = event, text = text, status = status }
end

local function listed(titles, otherwise)
  return #titles > 0 and table.concat(titles, "; ") or otherwise
end

local function leave_queue(self, turn)
  for index, prompt in ipairs(self.queued) do
    if prompt.event.turn == turn then
      return { table.remove(self.queued, index) }
    end
  end
  return {}
end

local function add_output(self, event)
  local tool = self.tools[event.call] or entry("tool", event, "A tool", "working")
  tool.output = ((tool.output or "") .. event.output):sub(1, KEPT_OUTPUT)
  self.tools[event.call] = tool
  return tool
end

local on = {}

function on.text(_, event)
  return { entry(event.type, event, event.text) }
end

on.thought, on.notice = on.text, on.text

on["turn.queued"] = function(self, event)
  local text, last = vim.trim(event.prompt), #self.queued + 1
  local images = #(event.images or {})
  if images > 0 then
    text = ("%s [%d image%s]"):format(text, images, images > 1 and "s" or "")
  end
  local prompt = entry("prompt", event, text ~= "" and text or "(the engine went on by itself)")
  table.insert(self.queued, math.min(event.position or last, last), prompt)
end

on["turn.moved"] = function(self, event)
  for _, prompt in ipairs(leave_queue(self, event.turn)) do
    table.insert(self.queued, math.min(event.position, #self.queued + 1), prompt)
  end
end

on["turn.started"] = function(self, event)
  return leave_queue(self, event.turn)
end

on["turn.ended"] = function(self, event)
  local entries = leave_queue(self, event.turn)
  for _, tool in pairs(self.tools) do
    if tool.event.turn == event.turn then
      tool.status = "unfinished"
      table.insert(entries, tool)
    end
  end
  table.insert(entries, entry("outcome", event, event.turn, event.status))
  return entries
end

on["tool.started"] = function(self, event)
  self.tools[event.call] = entry("tool", event, event.title, "working")
  return { self.tools[event.call] }
end

on["tool.output"] = function(self, event)
  add_output(self, event)
end

on["tool.ended"] = function(self, event)
  local tool = add_output(self, event)
  tool.status, self.tools[event.call] = event.ok and "done" or "failed", nil
  return { tool }
end

on["request.opened"] = function(self, event)
  self.request_titles[event.request.id] = event.request.title
  return { entry("request", event, event.request.title) }
end

on["request.closed"] = function(self, event)
  local title = self.request_titles[event.request] or event.request
  self.request_titles[event.request] = nil
  return { entry("answer", event, title, event.outcome) }
end

function on.background(_, event)
  local tasks = listed(event.tasks, "nothing any more")
  return { entry("remark", event, "In the background: " .. tasks) }
end

function on.wakeups(_, event)
  return { entry("remark", event, "Will wake itself: " .. listed(event.wakeups, "not any more")) }
end

on["agent.removed"] = function(_, event)
  local how = event.archived and "archived" or "removed"
  return { entry("remark", event, "The agent was " .. how .. ".") }
end

-- A hold is logged again when its engine ends, at each retry and by each daemon.
on["agent.state"] = function(self, event)
  if event.state == "starting" then
    return
  end
  local before, text = self.said_of_state, nil
  if STATES[event.state] then
    local why = event.reason ~= vim.NIL and ": " .. event.reason.detail or "."
    text = "The agent " .. STATES[event.state] .. why
  elseif event.state == "asleep" and #self.queued > 0 then
    text = "Waiting for another task, a set time or a place under limits.max_working."
  end
  self.said_of_state = text
  return text and text ~= before and { entry("remark", event, text, event.state) }
end

-- Returns the entries that this event adds or changes. A tool comes again with each new status.
function Fold:take(event)
  return on[event.type] and on[event.type](self, event) or {}
end

return Fold
