"""An engine that takes prose. It poses as Claude Code, and gives each prompt to one shell script.

The script gets the agent's name in $NAME and the prompt in $PROMPT. What it prints is the reply.
"""

import json

from tests.support import puppet

_BEFORE = """
import subprocess
def exec(prompt):
    name = os.environ["TRIO_SWARM_AGENT"].rpartition("-")[0]
    with open({log!r}, "a") as log:
        log.write(json.dumps([name, prompt]) + "\\n")
    say("Working. ")
    env = os.environ | dict(NAME=name, PROMPT=prompt)
    ran = subprocess.run(["sh", {plan!r}], env=env, capture_output=True, text=True)
    if ran.returncode:
        done(is_error=True, result="The plan failed: " + ran.stderr)
    else:
        done(result=ran.stdout or "Done.")
"""


class Worker:
    def __init__(self, machine, plan="true"):
        self._log, self._plan = machine.root / "prompts.jsonl", machine.root / "plan.sh"
        self._log.touch()
        self.follow(plan)
        puppet.install(machine, _BEFORE.format(log=str(self._log), plan=str(self._plan)))

    def follow(self, plan):
        self._plan.write_text(plan)

    def prompts(self, name="a"):
        given = map(json.loads, self._log.read_text().splitlines())
        return [prompt for to, prompt in given if to == name]
