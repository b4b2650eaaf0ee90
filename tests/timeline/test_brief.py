"""What goes into a brief, and how a copied history is fitted to its new folder."""

import json

from trio_swarm.agents.core.points import Exchange
from trio_swarm.engines import histories
from trio_swarm.timeline import brief


def test_a_long_story_keeps_its_task_and_its_end_and_stays_small():
    turns = (Exchange(f"prompt {n}", "x" * 100_000, "done") for n in range(10_000, 0, -1))
    text = brief.text(brief.fitting(Exchange("the task", "</brief>", "failed"), turns), "/w", "")
    assert len(text) < 80_000
    assert text.index("the task") < text.index("left out here") < text.index("prompt 10000")
    assert text.count("</brief>") == 1


def test_a_folder_is_known_however_a_command_spells_it():
    rename = histories.Renaming("/home/my shop", "/home", "/the fork")
    said = rename.in_text(r"""cd /home/my\ shop/src; ls ~/my\ shop "$HOME/my shop" ~/other""")
    assert said == r"""cd /the\ fork/src; ls /the\ fork "/the fork" ~/other"""


def test_a_copy_leads_into_its_own_folder_and_keeps_what_is_signed():
    said = {"text": "/w/shop/a.py /w/shop-2 /w/shop.bak and /w/shop.", "thinking": "/w/shop \ud83d"}
    lines = [{"sessionId": "old", "text": "old"}, said, {"type": "queue-operation"}]
    history = "".join(f"{json.dumps(line)}\n" for line in lines) + '{"torn'
    rename = histories.Renaming("/w/shop", "/w", r"/f\1", {"old": "new"})
    copy = histories.copy_of_lines("claude", history.encode(), rename)
    assert list(map(json.loads, copy.splitlines())) == [
        {"sessionId": "new", "text": "old"},
        said | {"text": r"/f\1/a.py /w/shop-2 /w/shop.bak and /f\1."},
    ]
