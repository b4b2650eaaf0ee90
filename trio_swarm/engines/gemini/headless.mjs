// Watch a headless Gemini CLI. Signals go on its own stdout, so that each comes before the end of
// the turn that it is about.

import { denialOf, isDenied, listenForReasons } from "../denials.mjs";
import { SETUP } from "../setup.mjs";
import { after, watchGemini } from "./watch.mjs";

const write = process.stdout.write.bind(process.stdout);
const method = "_trio_swarm/watched";

const WORKING = ["run_shell_command", "write_file", "replace"];

// What its own policies allow, the daemon's deny rules must see all the same.
function askAboutDenied(core) {
  const policy = core.PolicyEngine.prototype;
  const check = policy.check;
  policy.check = async function (call, ...rest) {
    const result = await check.call(this, call, ...rest);
    const mustAsk = isDenied(call.name) || (SETUP.deniesWork && WORKING.includes(call.name));
    const { ALLOW, ASK_USER } = core.PolicyDecision;
    return mustAsk && result.decision === ALLOW ? { decision: ASK_USER } : result;
  };
}

function explainDenials(core) {
  const client = core.GeminiClient.prototype;
  const send = client.sendMessageStream;
  client.sendMessageStream = function (request, ...rest) {
    listenForReasons();
    for (const { functionResponse: result } of Array.isArray(request) ? request : []) {
      const error = denialOf(result?.id);
      if (error) result.response = { error };
    }
    return send.call(this, request, ...rest);
  };
}

const tell = (params) => write(`${JSON.stringify({ method, params })}\n`);

// In a folder that it does not trust, it starts no MCP server and does not say so.
function reportDistrust(core) {
  after(core.Config.prototype, "initialize", function () {
    const hasServers = Object.keys(this.getMcpServers() ?? {}).length > 0;
    if (hasServers && !this.isTrustedFolder()) tell({ watched: "untrusted" });
  });
}

await watchGemini(tell, [askAboutDenied, explainDenials, reportDistrust]);
