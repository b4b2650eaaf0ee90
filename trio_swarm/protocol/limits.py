"""Sizes past which one exchange fails, is split or is paged. `protocol.md` states each."""

MIB = 1024 * 1024

CLIENT_LINE = 16 * MIB
ENGINE_LINE = 64 * MIB
NESTING = 200
LINE_PARTS = 250_000

TEXT_CHARACTERS = 64 * 1024
RESULT_CHARACTERS = MIB

# Of one prompt. In base64 they still fit in a client's line.
IMAGE_BYTES = 10 * MIB
IMAGES = 20

BACKLOG_AGENTS = 4000

PAGE_COUNT = 1000
PAGE_BYTES = 4 * MIB

UNREAD_BYTES = 8 * MIB
WAITING_REQUESTS = 1024
BATCH_REQUESTS = 256
SUBSCRIPTIONS = 4096

DEFAULT_TRIES = 5
"""Of a goal, for its check, its review and its conflicts together."""
