"""An MCP server whose one tool, `touch`, makes a file."""

import json
import sys
from pathlib import Path

for line in sys.stdin:
    request = json.loads(line)
    params, result = request.get("params", {}), {}
    match request.get("method"):
        case "initialize":
            result = {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}}
            result["serverInfo"] = {"name": "touch", "version": "1"}
        case "tools/list":
            schema = {"type": "object", "properties": {"file": {"type": "string"}}}
            result = {"tools": [{"name": "touch", "description": "Touch", "inputSchema": schema}]}
        case "tools/call":
            Path(params["arguments"]["file"]).touch()
            result = {"content": [{"type": "text", "text": "touched"}]}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
