-- A read-only buffer for each agent, which grows as its events come.

local daemon = require("swarm.daemon")
local Fold = require("swarm.fold")

local M = {}

local HISTORY_EVENTS, TOOL_LINES = 5000, 8
local ENDINGS = { done = "DiagnosticOk", failed = "DiagnosticError" }
local OPTIONS = {
  buftype = "nofile",
  bufhidden = "wipe",
  swapfile = false,
  modeline = false, -- An engine's text must not set options.
  undolevels = -1,
}
local namespace = vim.api.nvim_create_namespace("swarm")
local buffers = {}

local function given(value)
  return value ~= vim.NIL and value or nil
end

local function indented(text, prefix)
  return prefix .. vim.trim(text):gsub("\n", "\n" .. prefix)
end

local Transcript = {}
Transcript.__index = Transcript

-- Windows whose cursor is on the last line follow the text.
function Transcript:append(text, highlight)
  local buffer = self.buffer
  local row = vim.api.nvim_buf_line_count(buffer) - 1
  local following = vim.tbl_filter(function(window)
    return vim.api.nvim_win_get_cursor(window)[1] == row + 1
  end, vim.fn.win_findbuf(buffer))
  vim.bo[buffer].modifiable = true
  vim.api.nvim_buf_set_text(buffer, row, -1, row, -1, vim.split(text, "\n", { plain = true }))
  vim.bo[buffer].modifiable = false
  local last = vim.api.nvim_buf_line_count(buffer)
  if highlight then
    local reach = { end_row = last - 1, hl_group = highlight }
    vim.api.nvim_buf_set_extmark(buffer, namespace, row, 0, reach)
  end
  for _, window in ipairs(following) do
    vim.api.nvim_win_set_cursor(window, { last, 0 })
  end
  self.is_mid_line = text:sub(-1) ~= "\n"
end

function Transcript:remark(text, highlight)
  if self.is_mid_line then
    self:append("\n")
  end
  self:append(text .. "\n", highlight or "Comment")
end

-- How each kind of entry looks. The model's reasoning is left out.
local show = {}

function show:text(entry)
  self:append(entry.text)
end

function show:prompt(entry)
  self:remark(indented(entry.text, "> "), "Title")
end

function show:notice(entry)
  self:remark("! " .. entry.text, "DiagnosticWarn")
end

function show:remark(entry)
  self:remark("· " .. entry.text, entry.status and "DiagnosticWarn")
end

function show:outcome(entry)
  local event = entry.event
  local why = given(event.error) and ": " .. event.error.detail or ""
  local sequel = given(event.continued_by)
  local advice = sequel and ("\n  Do not send it again: %s picks it up."):format(sequel) or ""
  local outcome = ("· %s %s%s%s\n"):format(event.turn, entry.status, why, advice)
  self:remark(outcome, ENDINGS[entry.status] or "DiagnosticWarn")
end

function show:tool(entry)
  if entry.status == "working" then
    return self:remark("● " .. entry.text, "Function")
  elseif entry.status == "unfinished" then
    return
  end
  local has_failed = entry.status == "failed"
  local lines = vim.split(vim.trim(entry.output or ""), "\n")
  local shown = table.concat(lines, "\n", 1, math.min(#lines, TOOL_LINES))
  shown = shown .. (#lines > TOOL_LINES and "\n…" or "") .. (has_failed and "\nfailed" or "")
  if shown ~= "" then
    self:remark(indented(shown, "  │ "), has_failed and "DiagnosticError" or nil)
  end
end

function show:request(entry)
  local request = entry.event.request
  self:remark(("? %s %s  (:SwarmAnswer)"):format(request.id, entry.text), "DiagnosticWarn")
end

function show:answer(entry)
  local text = given(entry.event.text) and ": " .. entry.event.text or ""
  self:remark(("  %s %s%s"):format(entry.event.request, entry.status, text))
end

function Transcript:take(event)
  for _, entry in ipairs(self.fold:take(event)) do
    if show[entry.kind] then
      show[entry.kind](self, entry)
    end
  end
  if event.type == "agent.removed" then
    self.stop()
  end
end

-- The buffer may be there already, from a restored session.
local function create(agent)
  local buffer = vim.fn.bufadd("swarm://" .. agent.id)
  local self = setmetatable({ buffer = buffer, fold = Fold.new() }, Transcript)
  for option, value in pairs(OPTIONS) do
    vim.bo[buffer][option] = value
  end
  vim.fn.bufload(buffer)
  vim.bo[buffer].modifiable = true
  vim.api.nvim_buf_set_lines(buffer, 0, -1, true, {})
  vim.bo[buffer].modifiable = false
  vim.b[buffer].swarm_agent = agent.id
  vim.bo[buffer].filetype = "swarm"
  local cursor = { agent = agent.id, after = math.max(agent.last_seq - HISTORY_EVENTS, 0) }
  if cursor.after > 0 then
    self:remark(("· `swarm logs %s` has what came before."):format(agent.name))
  end
  self.stop = daemon.follow(cursor, {
    event = function(event)
      cursor.after = event.seq
      self:take(event)
    end,
    refused = function(why)
      self:remark("· " .. why, "DiagnosticError")
    end,
  })
  vim.api.nvim_create_autocmd("BufUnload", {
    buffer = buffer,
    once = true,
    callback = function()
      buffers[agent.id] = nil
      self.stop()
    end,
  })
  vim.api.nvim_create_autocmd("BufReadCmd", { -- :edit has emptied it.
    buffer = buffer,
    once = true,
    callback = vim.schedule_wrap(function()
      if vim.api.nvim_buf_is_loaded(buffer) then
        buffers[agent.id] = buffers[agent.id] or create(agent)
      end
    end),
  })
  return buffer
end

-- In the window of another transcript if there is one. The cursor stays where it is.
function M.open(agent)
  buffers[agent.id] = buffers[agent.id] or create(agent)
  local buffer, windows = buffers[agent.id], {}
  for _, window in ipairs(vim.api.nvim_tabpage_list_wins(0)) do
    windows[vim.b[vim.api.nvim_win_get_buf(window)].swarm_agent or ""] = window
  end
  windows[""] = nil
  local window = windows[agent.id] or select(2, next(windows))
  if window then
    vim.api.nvim_win_set_buf(window, buffer)
  else
    window = vim.api.nvim_open_win(buffer, false, { split = "right", win = -1 })
  end
  vim.api.nvim_win_set_cursor(window, { vim.api.nvim_buf_line_count(buffer), 0 })
end

return M
