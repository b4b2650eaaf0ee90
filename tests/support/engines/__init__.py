"""What the conformance suite must know of each real engine. Each module has:

log_in(machine, url)   make the stand-in the default account of the machine's user
write_file(path)       a prompt that has the engine write a file with its editing tool
accept_dialogs(machine, config_dir=None)
                       answer in advance what its terminal interface asks at a first start
refuse_prompts(machine, word, reason)
                       give the person a hook or extension that refuses prompts with that word
forget(machine)        delete its stored conversations
has_stored(machine, text)
                       whether that reply would survive a power cut
APPROVE, ESCAPE        the keys with which a person allows a tool, and breaks a turn off
NEW_CONVERSATION, EXIT its commands for those
GATEWAY_PATH           what follows the stand-in's URL in a profile's base_url
USUAL_MODEL            the model that it uses unless told, as it names it in its usage
OTHER_MODEL            a model that is not the default: as given to us, and as the stand-in sees it

One that has commands of its own when headless has LOCAL_COMMAND: one that needs no model.
One that has none, and hides an unknown command from the model, has DROPS_UNKNOWN_COMMANDS.
One that never edits outside its folder, and so does not ask, has REFUSES_OUTSIDE_EDITS: its words.
One whose interface tries a command in a sandbox unasked has run_with_approval(command): a prompt
that has it ask to run the command outside.
"""

NAMES = ("claude", "codex", "pi", "opencode", "gemini")
