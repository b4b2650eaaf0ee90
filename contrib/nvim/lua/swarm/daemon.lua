-- Calls and subscriptions that go on when the daemon dies.

local socket = require("swarm.socket")

local M = {}

-- These four are the numbers of trio_swarm/client/retry.py, which explains them.
local FIRST_PAUSE_MS = 100
local LONGEST_PAUSE_MS = 3000
local WORKED_MS = 1000
local REPEATS = 10

local LEAVING_MS = 30000

local unanswered = 0

-- Or a prompt that is sent just before :quit would be lost.
vim.api.nvim_create_autocmd("VimLeavePre", {
  callback = function()
    vim.wait(LEAVING_MS, function()
      return unanswered == 0
    end, 10)
  end,
})

local function next_pause(pause)
  return math.min(pause > 0 and 2 * pause or FIRST_PAUSE_MS, LONGEST_PAUSE_MS)
end

-- A menu cannot show a newline or a NUL.
function M.one_line(text)
  return (text:gsub("[%c ]+", " "))
end

function M.complain(text)
  vim.notify("swarm: " .. M.one_line(text), vim.log.levels.WARN)
end

-- A call that got no answer is made again, so it must name its request or turn, or carry a key.
function M.call(method, params, on_result)
  local pause = 0
  local function attempt(number)
    local close
    local function on_message(reply)
      close()
      unanswered = unanswered - 1
      if reply.error then
        return M.complain(reply.error.message)
      end
      local is_for_a_menu = method == "agent.list"
      if not (is_for_a_menu and vim.v.exiting ~= vim.NIL) then
        on_result(reply.result)
      end
    end
    close = socket.open(method, params, number == 1, on_message, function(complaint)
      if not complaint and number <= REPEATS then
        pause = next_pause(pause)
        return vim.defer_fn(function()
          attempt(number + 1)
        end, pause)
      end
      unanswered = unanswered - 1
      local is_unsure = params.key and number > 1
      local unsure = is_unsure and " The prompt may have been accepted: check with :Swarm." or ""
      M.complain((complaint or "The daemon keeps hanging up.") .. unsure)
    end)
  end
  unanswered = unanswered + 1
  attempt(1)
end

-- `params` is read at each connection, so a follower can keep its `after` there. The follower has
-- `event`, and may have `snapshot`, `down` and `refused`. Returns a way to stop.
function M.follow(params, follower)
  local pause, subscribed_at, close, is_stopped = 0, nil, nil, false
  local function stop()
    is_stopped = true
    close()
  end
  local function tell(what, value)
    return follower[what] and follower[what](value)
  end
  local function on_message(message)
    if message.method == "event" then
      follower.event(message.params.event)
    elseif message.error then
      stop()
      tell("refused", message.error.message)
    elseif message.result then
      subscribed_at = vim.uv.now()
      tell("snapshot", message.result)
    end
  end
  local function subscribe()
    if is_stopped then
      return
    end
    close = socket.open("events.subscribe", params, false, on_message, function(complaint)
      if complaint then
        tell("down", complaint)
      end
      local has_worked = subscribed_at and vim.uv.now() - subscribed_at >= WORKED_MS
      pause, subscribed_at = next_pause(has_worked and 0 or pause), nil
      vim.defer_fn(subscribe, pause)
    end)
  end
  subscribe()
  return stop
end

return M
