-- One request on a connection of its own, and all that the daemon sends back.

local M = {}

local path

local function locate(on_found)
  local command = { vim.g.swarm_command or "swarm", "socket" }
  local function on_exit(ended)
    if ended.code ~= 0 then
      local said = vim.trim(ended.stderr):gsub("^swarm: ", "")
      return on_found(said ~= "" and said or "`swarm socket` failed.")
    end
    path = ended.stdout:gsub("\n$", "")
    on_found()
  end
  if not pcall(vim.system, command, {}, vim.schedule_wrap(on_exit)) then
    on_found(command[1] .. " cannot be run. Put it on your PATH, or set g:swarm_command.")
  end
end

local function connect(on_done)
  local pipe = assert(vim.uv.new_pipe())
  pipe:connect(
    path,
    vim.schedule_wrap(function(failure)
      if failure then
        pipe:close()
      end
      on_done(not failure and pipe or nil, failure)
    end)
  )
end

-- `swarm socket` starts a daemon. One that crashed leaves its socket file; one that was stopped
-- does not, and is started again only for something that the person asks for.
local function reach(may_start, on_done)
  local function start()
    locate(function(complaint)
      if complaint then
        return on_done(nil, complaint)
      end
      connect(function(pipe, failure)
        on_done(pipe, failure and ("The daemon does not answer on %s."):format(path))
      end)
    end)
  end
  if not path then
    return start()
  end
  connect(function(pipe, failure)
    if pipe then
      on_done(pipe)
    elseif may_start or failure ~= "ENOENT" then
      start()
    else
      on_done(nil, "The daemon was stopped.")
    end
  end)
end

local function line_splitter(on_line)
  local parts = {}
  return function(data)
    for part, newline in data:gmatch("([^\n]*)(\n?)") do
      parts[#parts + 1] = part
      if newline ~= "" then
        local line = table.concat(parts)
        parts = {}
        on_line(line)
      end
    end
  end
end

-- `on_end` gets why there was no connection, or nil if one was lost. Returns a way to hang up.
function M.open(method, params, may_start, on_message, on_end)
  local pipe, is_closed
  local function close()
    is_closed = true
    if pipe and not pipe:is_closing() then
      pipe:close()
    end
  end
  local feed = line_splitter(function(line)
    if is_closed then
      return
    end
    local is_json, message = pcall(vim.json.decode, line)
    if is_json and type(message) == "table" then
      return on_message(message)
    end
    close()
    on_end("The daemon sent a line that is not a JSON message.")
  end)
  local function on_read(_, data)
    if data then
      feed(data)
    elseif not is_closed then
      close()
      on_end()
    end
  end
  reach(may_start, function(reached, complaint)
    pipe = reached
    if is_closed then
      return close()
    elseif not pipe then
      return on_end(complaint)
    end
    local request = { jsonrpc = "2.0", id = 1, method = method, params = next(params) and params }
    pipe:read_start(vim.schedule_wrap(on_read))
    pipe:write(vim.json.encode(request) .. "\n")
  end)
  return close
end

return M
