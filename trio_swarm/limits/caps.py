"""Spend caps and usage limits: why an agent may not start a turn, or must end one. Pure."""

from datetime import datetime, time, timedelta

from trio_swarm.agents.core import recorder
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.ledger import Ledger
from trio_swarm.agents.core.stored import Spec, UsageLimit
from trio_swarm.config import Limits
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason, Usage


def own_cap(spec: Spec, ledger: Ledger, limits: Limits) -> Reason | None:
    if (excess := _excess(ledger.total_usage, *_own_caps(spec, limits))) is None:
        return None
    unit, amounts = excess
    cure = f"Raise it with: swarm set {spec.name} --max-{unit} N"
    return Reason(Code.SPEND_CAP, f"It has used {amounts}. {cure}")


def left_of_own(spec: Spec, ledger: Ledger, limits: Limits) -> tuple[float | None, int | None]:
    """The dollars and the tokens that an agent which is below its caps may still use."""
    dollars, tokens = _own_caps(spec, limits)
    used = ledger.total_usage
    return dollars and dollars - (used.cost_usd or 0), tokens and tokens - _tokens(used)


def _own_caps(spec: Spec, limits: Limits) -> tuple[float | None, int | None]:
    return spec.max_usd or limits.max_agent_usd, spec.max_tokens or limits.max_agent_tokens


def _tokens(used: Usage) -> int:
    return (used.input_tokens or 0) + (used.output_tokens or 0)


def daily_cap(today: Usage, limits: Limits, now: datetime) -> Reason | None:
    if (excess := _excess(today, limits.max_daily_usd, limits.max_daily_tokens)) is None:
        return None
    midnight = datetime.combine(now.astimezone().date() + timedelta(days=1), time())
    cure = f"The hold ends when you raise limits.max_daily_{excess[0]}, or at midnight."
    reached = "Agents have used all that they may today."  # No amount: each change would be news.
    return Reason(Code.SPEND_CAP, f"{reached} {cure}", midnight.astimezone().astimezone(now.tzinfo))


def unenforceable(spec: Spec, ledger: Ledger, limits: Limits) -> Reason | None:
    """Why a cap cannot be applied to this agent, if the engine's reports are not enough for it."""
    gap, name = ledger.unmeasured, spec.name
    again = f"`swarm resume {name}` tries again."
    if gap and gap.lacks == "usage" and (spec.max_usd or spec.max_tokens):
        silent = "Its engine reports no usage, so its cap cannot be applied."
        cure = f"To go on without one: swarm set {name} --max-usd none --max-tokens none"
        return Reason(Code.SPEND_CAP, f"{silent} {cure}\n{again}")
    if gap is None or gap.lacks != "price" or gap.chosen_model != spec.model:
        return None
    has_dollar_cap = spec.max_usd or limits.max_agent_usd or limits.max_daily_usd
    has_token_cap = spec.max_tokens or limits.max_agent_tokens or limits.max_daily_tokens
    if has_token_cap or not has_dollar_cap:
        return None
    unknown = f"Its engine reports no cost and no price is known for {gap.model or 'its model'}"
    cure = f"Cap its tokens instead: swarm set {name} --max-tokens N"
    return Reason(Code.SPEND_CAP, f"{unknown}, so a dollar cap cannot be applied. {cure}\n{again}")


def stop_at_cap(change: Change, cap: Reason) -> None:
    """End the running turn or, with none, the background work. The queue stays."""
    launch = change.ledger.launch
    if launch is None or launch.cancelling or launch.ending:
        return
    stopped = f"was stopped at a spend cap, and may be partly done. {cap.detail}"
    if change.ledger.running:
        recorder.cancel_work(change, Reason(Code.SPEND_CAP, f"It {stopped}"))
    elif change.ledger.background and launch.token is None:
        recorder.cancel_work(change, Reason(Code.SPEND_CAP, f"Its background work {stopped}"))


def usage_limit(limit: UsageLimit) -> Reason:
    when = f"{limit.until.astimezone():%a %d %b %H:%M %Z}"
    then = f"Trying again at {when}" if limit.is_guess else f"It goes on by itself at {when}"
    return Reason(Code.USAGE_LIMIT, f"Usage limit. {then}.\n{limit.detail}", limit.until)


def _excess(used: Usage, dollars: float | None, tokens: int | None) -> tuple[str, str] | None:
    """The unit of a cap that has been reached, and the amounts in words."""
    if dollars is not None and (used.cost_usd or 0) >= dollars:
        about = "an estimated " if used.estimated_usd else ""
        return "usd", f"{about}${used.cost_usd:g} of its ${dollars:g}"
    counted = _tokens(used)
    if tokens is not None and counted >= tokens:
        return "tokens", f"{counted:,} of its {tokens:,} tokens"
    return None
