"""Keeping what runs in a worktree away from the person's checkout.

A shell that has worked in a checkout is full of ways back into it: variables, links on PATH, an
editable install, a build folder that all checkouts share. A test that follows one of them passes on
the person's code, whatever the worktree holds.

`survey` looks for those ways, with `python`, `programs` and `cargo`, and makes private stand-ins
where a path alone will not do. `redirection` is the pure function that then gives the environment.
"""
