"""A scripted model on loopback, so that real engines can be tested offline.

    python -m tests.standin LOG

It prints its URL, and appends a JSON line to LOG for each request. It speaks Anthropic Messages,
OpenAI Responses, OpenAI chat completions and Gemini. The newest user message is the script:

    RUN: <command>        call the engine's shell tool, then answer "RESULT: <output>"
    TOOL: <name> <json>   call any tool with these arguments, then answer likewise
                          (in Responses, the name may be <namespace>.<name>)
    SLOW: <seconds>       stream "tick 0 tick 1 ... done" for that long
    GATE: <path>          stream "before the gate", wait for that file, stream " and after it"
    CUTGATE: <path>       the same, and then close with no finish reason
    RECALL                answer "RECALL: " and every earlier user message
    FAIL: <status>        answer with that HTTP error
    FAIL: <trouble>       answer as the vendor does about an account: revoked, credit or quota
                          (or flagged, as a gateway does about one prompt)
    VERDICT: <word>       judge Claude Code's /goal with this in it: met, unmet or impossible
    CUT: <text>           stream that text, and close with no finish reason
    LIMIT: <text>         stream that text, and stop at the output limit
    UNSAFE: <text>        stream that text, and stop for safety
    LOOP: <command>       call the shell tool again after each result, without end
    EMPTY                 end the stream with no text and no finish reason
    anything else         answer "ECHO: <message>"

The last five directives must begin the message. They hold when the engine asks the model to go on.
"""
