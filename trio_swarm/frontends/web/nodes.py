"""The trees in which text goes to the page, which `page/nodes.js` makes into elements.

A node is a string, which stays text, or `[selector, properties, *children]`, where a selector is a
tag with classes, such as `span.keyword`. No HTML is ever written or parsed.
"""

from typing import Any

Node = str | list[Any]


def element(selector: str, *children: Node, **properties: object) -> list[Any]:
    return [selector, properties, *children]
