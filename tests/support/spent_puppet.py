"""The puppet engine, for turns that run into a usage limit."""

from tests.support import puppet

HIT_LIMIT = """
info = {"status": "rejected", "resetsAt": time.time() + 9999}
emit(type="rate_limit_event", rate_limit_info=info)
done(is_error=True, api_error_status=429, result="Out of quota")
"""


def install(machine):
    """The request to continue is not Python. That turn runs until it is cancelled."""
    patient = "exec = lambda text, run=exec: text.startswith('Your last') or run(text, globals())"
    puppet.install(machine, patient)
