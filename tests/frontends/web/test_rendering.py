"""What the server makes of an engine's text."""

import gc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trio_swarm.frontends.web import rendering
from trio_swarm.frontends.web.rendering import render


def text_of(nodes):
    return "".join(node if isinstance(node, str) else text_of(node[2:]) for node in nodes)


def all_of(nodes, tag):
    elements = [node for node in nodes if not isinstance(node, str)]
    inner = [found for node in elements for found in all_of(node[2:], tag)]
    return [node for node in elements if node[0].partition(".")[0] == tag] + inner


@settings(max_examples=60)
@given(
    st.sampled_from(
        ["", "python", "sh", "console", "diff", "html", "yaml", "raw", "nothing-known"]
    ),
    st.text("ab *_\\<>&#$\"'\t\n\ufeff|[]()", max_size=40),
)
def test_code_is_shown_exactly_as_it_was_written(language, code):
    (block,) = render("markdown", f"```{language}\n{code}\n```")
    assert text_of([block]) == f"{code}\n"


@pytest.mark.parametrize(
    ("written", "shown", "links"),
    [
        ("<b onclick=x>hi</b> <!-- kept -->", "<b onclick=x>hi</b> <!-- kept -->", []),
        ("[a](javascript:alert(1))", "[a](javascript:alert(1))", []),
        (
            "[a](src/a.py) <mailto:a@b.test> [b](//b.test)",
            "a (src/a.py) mailto:a@b.test b (//b.test)",
            [],
        ),
        ("main.py and http://a.test/x.", "main.py and http://a.test/x.", ["http://a.test/x"]),
        ("![](https://a.test/p.png)", "[image]", ["https://a.test/p.png"]),
        ("![x](data:image/png;base64,AA)", "[image: x] (data:image/png;base64,AA)", []),
        *(
            (same, same, [])
            for same in (
                "[FAILED]: test_login",
                r"C:\Users\me\.ssh, \\server\share, ^\d+\.\d+\$ and handlers[i](event)",
                "__init__.py and src/*.py, tests/*.py, **/*.js and a**2 + b**3",
                "| a | b |\n|---|---|\n| `ls | xargs rm` | deletes all |",
            )
        ),
        ("**Note:** it is *so*. **Done**.", "Note: it is so. Done.", []),
        ("http://xn--ib9b.com/a%20b", "http://xn--ib9b.com/a%20b", ["http://xn--ib9b.com/a%20b"]),
        (r"a \*star\* in my\_name", "a *star* in my_name", []),
        ("- [x] done\n- [ ] not", "☑ done☐ not", []),
    ],
)
def test_only_the_web_is_linked_to_and_nothing_is_hidden(written, shown, links):
    nodes = render("markdown", written)
    assert text_of(nodes) == shown
    assert [link[1]["href"] for link in all_of(nodes, "a")] == links
    assert all_of(nodes, "img") == []


@pytest.mark.parametrize(
    ("written", "nodes"),
    [
        ("\x1b[1;31mFAIL\x1b[0m a", [["span.red.bold", {}, "FAIL"], " a"]),
        ("10%\r50%\r\nnext\r", ["50%\nnext"]),
        (
            "\x1b[32m1%\r\x1b[K9%\n2\x1b[m",
            [["span.green", {}, "9%"], "\n", ["span.green", {}, "2"]],
        ),
        ("old\x1b[2K\x1b[1Gnew", ["new"]),
        ("\x1b[30;42m PASS ", [["span.green", {}, " PASS "]]),
        ("\x1b[8;37mnot concealed", ["not concealed"]),
        ("\x1b]8;;javascript:x\x1b\\words\x1b]8;;\x1b\\", ["words"]),
    ],
)
def test_output_has_its_colours_and_the_last_state_of_each_line(written, nodes):
    assert render("terminal", written) == nodes


def test_text_that_is_too_deep_too_odd_or_too_slow_is_shown_as_it_is(monkeypatch):
    deep = "> " * 100 + "at the bottom"
    assert text_of(render("markdown", deep)) == deep
    odd = "\x1b[" + "1" * 5000 + "m"
    assert render("terminal", odd) == [odd]
    monkeypatch.setattr(rendering, "CPU_SECONDS", 0.01)
    slow = "*a* " * 500_000
    assert render("markdown", slow) == [["p", {}, slow]]


def test_a_finalizer_cannot_swallow_the_time_limit(monkeypatch):
    finalized = []

    class Garbage:
        def __del__(self):
            finalized.append(self)

    def endless(text):
        garbage = Garbage()
        garbage.itself = garbage
        del garbage
        made = []
        while not finalized:
            made.append([])  # Enough new objects start a collection.
        return ["the collector ran"]

    monkeypatch.setattr(rendering, "CPU_SECONDS", 0.01)
    monkeypatch.setattr(rendering.highlighting, "terminal", endless)
    assert render("terminal", "text") == ["text"]
    assert gc.isenabled()
