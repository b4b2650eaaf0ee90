"""A git branch and a worktree for each agent that asks, from which no work is ever lost."""
