-- Put one request to the person. The answer names that request, whatever is open by then.

local daemon = require("swarm.daemon")

local M = {}

local function choices(request)
  if request.kind == "approval" then
    return {
      { label = "Allow", answer = { allow = true } },
      { label = "Always allow", answer = { allow = true, always = true } },
      { label = "Deny", answer = { allow = false } },
      { label = "Deny, and say why", answer = { allow = false }, ask = "Why: " },
    }
  end
  local found = vim.tbl_map(function(option)
    return { label = daemon.one_line(option), answer = { text = option } }
  end, request.options or {})
  return vim.list_extend(found, {
    { label = "Answer in your own words", answer = { verbatim = true }, ask = "Answer: " },
    { label = "Decline", answer = { allow = false } },
  })
end

-- A title is one line, and may leave out the part of a command that matters.
local function show_in_full(request)
  local buffer = vim.api.nvim_create_buf(false, true)
  local lines = vim.split(request.title .. "\n\n" .. request.detail, "\n", { plain = true })
  vim.api.nvim_buf_set_lines(buffer, 0, -1, true, lines)
  vim.bo[buffer].bufhidden, vim.bo[buffer].modifiable = "wipe", false
  local window = vim.api.nvim_open_win(buffer, false, { split = "above", win = -1 })
  vim.wo[window].wrap = true
  local needed = vim.api.nvim_win_text_height(window, {}).all
  vim.api.nvim_win_set_height(window, math.min(needed, math.floor(vim.o.lines / 2)))
  vim.cmd.redraw()
  local function close()
    pcall(vim.api.nvim_win_close, window, true)
  end
  return close, needed <= vim.api.nvim_win_get_height(window)
end

function M.heading(agent, request)
  return ("%s, %s: %s"):format(agent.name, request.id, daemon.one_line(request.title))
end

function M.ask(agent, request)
  if agent.terminal then
    return daemon.complain("Answer in its terminal: swarm attach " .. agent.name)
  end
  local close, fits = show_in_full(request)
  local function send(answer)
    local params = vim.tbl_extend("error", answer, { agent = agent.id, request = request.id })
    daemon.call("agent.answer", params, function()
      local done = answer.allow and "Allowed" or answer.allow == false and "Denied" or "Answered"
      vim.notify(("swarm: %s %s for %s."):format(done, request.id, agent.name))
    end)
  end
  local offered = choices(request)
  if not fits then
    table.insert(offered, 1, { label = "Read it all first: the window above shows only its start" })
  end
  vim.ui.select(offered, {
    prompt = M.heading(agent, request),
    format_item = function(choice)
      return choice.label
    end,
  }, function(choice)
    if choice and not choice.answer then
      return
    end
    close()
    if choice and choice.ask then
      vim.ui.input({ prompt = choice.ask }, function(text)
        return text and send(vim.tbl_extend("error", choice.answer, { text = text }))
      end)
    elseif choice then
      send(choice.answer)
    end
  end)
end

return M
