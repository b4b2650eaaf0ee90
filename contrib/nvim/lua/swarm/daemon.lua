-- Calls and subscriptions that go on when the daemon dies.

local socket = require("swarm.socket")

local M = {}

local ATTEMPTS = 5
local FIRST_RETRY_MS, LAST_RETRY_MS, LEAVING_MS = 100, 5000, 30000

local unanswered = 0

-- Or a prompt that is sent just before :quit would be lost.
vim.api.nvim_create_autocmd("VimLeavePre", {
  callback = function()
    vim.wait(LEAVING_MS, function()
      return unanswered == 0
    end, 10)
  end,
})

-- A menu cannot show a newline or a NUL.
function M.one_line(text)
  return (text:gsub("[%c ]+", " "))
end

function M.complain(text)
  vim.notify("swarm: " .. M.one_line(text), vim.log.levels.WARN)
end

-- A call that got no answer is made again, so it must name its request or turn, or carry a key.
function M.call(method, params, on_result)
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
      if not complaint and number < ATTEMPTS then
        return attempt(number + 1)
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
  local delay, close, is_stopped = FIRST_RETRY_MS, nil, false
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
      delay = FIRST_RETRY_MS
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
      vim.defer_fn(subscribe, delay)
      delay = math.min(delay * 2, LAST_RETRY_MS)
    end)
  end
  subscribe()
  return stop
end

return M
