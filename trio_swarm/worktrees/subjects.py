"""The subject of a commit or the title of a pull request, made from a prompt. Pure.

It is the prompt's first sentence or, if that is too long, its main clause. Where neither fits, the
files say more than half a sentence would.
"""

import posixpath
import re
from collections.abc import Sequence

_LONGEST, _SHORTEST_CLAUSE = 72, 15
_LEAD_IN = re.compile(
    r"(?i)^(#+ |[-*>] |\d+[.)] |(hi|hello|hey)[,!.]\s*|please,? |(can|could|would) you "
    r"|i(?: would|'d)? (want|need|like) you to |your (task|job) is to |task: ?)+"
)
_SENTENCE_END = re.compile(
    r"(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)(?<!\betc)[.?!]+(?:\s|$)|[\u3002\uff1f\uff01]"
)
_CLAUSE_END = re.compile(
    r"[,;:]\s|[\uff0c\uff1b\uff1a]|\s[-\u2013\u2014(]"
    r"|\s(?:so that|because|which|since|while|and then|in order to)\s"
)
# A sentence that begins with one of these has its main clause at the end.
_SUBORDINATE = re.compile(r"(?i)(if|when|whenever|after|before|since|because|in|for|as|once)\s")
_LIST_ITEM = re.compile(r"\n\s*(?:[-*]|\d+[.)])\s|\n\s*\n|\n```|:\s*\n")


def of_prompt(prompt: str) -> str | None:
    text = prompt.strip()[:2000].replace("\r\n", "\n")
    first = text.partition("\n")[0]
    # Lines that were wrapped by hand are one paragraph, but a heading or a short line stands alone.
    is_wrapped = len(first) > 55 and not first.startswith("#")
    paragraph = _LIST_ITEM.split(text, maxsplit=1)[0] if is_wrapped else first
    words = _LEAD_IN.sub("", " ".join("".join(filter(_is_shown, paragraph)).split()))
    sentence = _SENTENCE_END.split(words, maxsplit=1)[0].rstrip(": ")
    if len(sentence) > _LONGEST:
        ends = (found.start() for found in _CLAUSE_END.finditer(sentence))
        clauses = (sentence[:end] for end in ends if _SHORTEST_CLAUSE <= end <= _LONGEST)
        whole = [it for it in clauses if _is_balanced(it) and not _SUBORDINATE.match(it)]
        sentence = whole[0] if whole else ""
    if not any(map(str.isalnum, sentence)) or sentence.startswith("```"):
        return None
    # The first word may be the name of a file or a function, whose case matters.
    return sentence[0].upper() + sentence[1:] if sentence.split()[0].isalpha() else sentence


def of_files(paths: Sequence[str]) -> str:
    names = list(
        dict.fromkeys("".join(filter(str.isprintable, posixpath.basename(it))) for it in paths)
    )
    for shown in range(min(len(names), 3), 0, -1):
        rest = len(paths) - shown
        last = [f"{rest} other file{'s' if rest > 1 else ''}"] if rest else []
        *others, final = *names[:shown], *last
        subject = f"Update {', '.join(others)} and {final}" if others else f"Update {final}"
        if len(subject) <= _LONGEST:
            return subject
    return f"Update {len(paths)} file{'' if len(paths) == 1 else 's'}"


def _is_shown(character: str) -> bool:
    return character.isprintable() or character.isspace()


def _is_balanced(clause: str) -> bool:
    return clause.count("(") == clause.count(")") and not any(clause.count(it) % 2 for it in '`"')
