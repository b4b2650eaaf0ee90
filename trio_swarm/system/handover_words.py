"""What a model is given at a fork or an undo, in words that notices and front ends share."""

BRIEF = "The model gets a brief made from the log, and not the engine's own history."
NOTHING = "No conversation is carried over."
