"""Completing the cost of what an engine reports, just before it is committed. Pure.

    The engine reports    What is logged
    tokens and a cost     both, as they are
    tokens alone          an estimate from the model's price, which `estimated_usd` marks
    a cost alone          that, less the estimates since the last one, which it replaces

So the sum of an agent's `usage` events is always the best figure known. Where there is none, the
ledger says what is lacking, and a cap that cannot be applied holds the agent.
"""

from collections.abc import Mapping

from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.ledger import turn_number
from trio_swarm.agents.core.stored import Unmeasured
from trio_swarm.engines.catalog import DIALOGUES
from trio_swarm.protocol import events
from trio_swarm.protocol.prices import Price, cost_of
from trio_swarm.protocol.records import Usage


def models_to_price(change: Change) -> set[str]:
    """The models whose prices `complete` needs."""
    reports = (event for event in change.added if isinstance(event, events.Used))
    models = (_model(change, used) for used in reports if _is_tokens_alone(used.usage))
    return set(filter(None, models))


def complete(change: Change, prices: Mapping[str, Price]) -> None:
    for place, event in enumerate(change.added):
        match event:
            case events.TurnStarted(joined=None):
                change.ledger.unmeasured = None
            case events.Used() if _is_tokens_alone(event.usage):
                _estimate(change, place, event, prices)
            case events.Used() if event.usage.cost_usd and not _has_tokens(event.usage):
                _replace_estimates(change, place, event)
            case events.Used() if change.ledger.unmeasured == Unmeasured("usage"):
                change.ledger.unmeasured = None
            case events.TurnEnded() if _went_unreported(change, event):
                change.ledger.unmeasured = Unmeasured("usage")


def _estimate(change: Change, place: int, used: events.Used, prices: Mapping[str, Price]) -> None:
    ledger, model = change.ledger, _model(change, used)
    if ledger.unmeasured == Unmeasured("usage"):  # A pane's files can lag behind its turn's end.
        ledger.unmeasured = None
    if ledger.launch and used.turn and ledger.launch.priced_turn == used.turn:
        return  # The engine's own figures cover these tokens.
    if (cost := cost_of(used.usage, prices.get(model or "", ()))) is not None:
        change.add_cost(place, Usage(cost_usd=cost, estimated_usd=cost))
        if ledger.launch:
            change.revise_launch(estimated_usd=round(ledger.launch.estimated_usd + cost, 10))
    elif not _will_be_priced(change):
        if ledger.unmeasured is None and change.spec.max_usd:
            unknown = f"No price is known for {model or 'its model'}"
            change.notice(f"{unknown}, so its dollar cap cannot count these tokens.")
        ledger.unmeasured = Unmeasured("price", model, change.spec.model)


def _replace_estimates(change: Change, place: int, used: events.Used) -> None:
    change.ledger.unmeasured = None
    if launch := change.ledger.launch:
        if estimated := launch.estimated_usd:
            change.add_cost(place, Usage(cost_usd=-estimated, estimated_usd=-estimated))
        change.revise_launch(estimated_usd=0.0, priced_turn=used.turn)


def _will_be_priced(change: Change) -> bool:
    launch = change.ledger.launch
    if launch is None or launch.token is not None:
        return False
    return DIALOGUES[launch.protocol].prices_its_turns


def _went_unreported(change: Change, ended: events.TurnEnded) -> bool:
    """Whether a model has answered, and the engine has never said what anything used."""
    if change.ledger.usage != Usage() or change.spec.engine == "shell" or ended.status != "done":
        return False
    return not change.prompt_of(turn_number(ended.turn)).startswith("/")  # It may be local.


def _model(change: Change, used: events.Used) -> str | None:
    launch = change.ledger.launch
    return used.model or (launch.model if launch else change.spec.model)


def _has_tokens(usage: Usage) -> bool:
    return bool(usage.input_tokens or usage.output_tokens or usage.cached_tokens)


def _is_tokens_alone(usage: Usage) -> bool:
    return usage.cost_usd is None and _has_tokens(usage)
