-- The commands. Nothing else is loaded, and nothing connects, until one is used.

if vim.fn.has("nvim-0.11") == 0 then
  return vim.notify("swarm: The plug-in needs Neovim 0.11 or newer.", vim.log.levels.ERROR)
end

local function command(name, action, options)
  vim.api.nvim_create_user_command(name, function(given)
    require("swarm")[action](given)
  end, options)
end

command("Swarm", "open", {
  nargs = "?",
  complete = function(typed)
    return require("swarm.roster").names(typed)
  end,
  desc = "Pick an agent, and show its transcript",
})
command("SwarmRun", "run", { nargs = "*", range = true, desc = "Start an agent in this folder" })
command("SwarmSend", "send", { nargs = "*", range = true, desc = "Send a prompt or a selection" })
command("SwarmAnswer", "answer", { desc = "Approve, deny or answer what an agent asks" })
command("SwarmCancel", "cancel", { desc = "End the picked agent's turn" })
