"""HTML and XHTML: a page's content, without the menus, banners and footers that its whole site shares.

Only what the markup itself calls furniture is left out. Extractors that guess at the main text were seen to drop most
of some pages, and two pages that lose what tells them apart would count as duplicates.

No script is run. But a page with a script may come with its content hidden until that script shows it, so there the
hidden parts are read too.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import webencodings

from lshdb.sources.containers import word_count
from lshdb.sources.documents.plain import decoded, read_binary
from lshdb.sources.text import Input

_NEVER_SHOWN = "head, script, style, template, noscript, iframe, rt, rp, svg title, dialog:not([open])"
_HIDDEN = (
    "[hidden], [style*='display:none' i], [style*='display: none' i], "
    "[style*='visibility:hidden' i], [style*='visibility: hidden' i]"
)
# What can bring a page's content from somewhere that lshdb does not read.
_LOADERS = "script, template, noscript, iframe:not([srcdoc]), frame, object, embed"
_WORDS_IN_A_NOTICE = 10  # such as "Loading, please wait"
_CHARSET = re.compile(r"""(?:charset|encoding)\s*=\s*["']?([\w:.-]+)""", re.IGNORECASE)
_BYTES_OF_A_HEAD = 1 << 16
_BLOCKS = (
    "address, article, aside, blockquote, br, button, caption, dd, details, div, dl, dt, fieldset, figcaption, figure, "
    "footer, form, h1, h2, h3, h4, h5, h6, header, hr, legend, li, main, nav, option, p, pre, section, summary, "
    "td, th, tr"
)
_MAIN = "main, [role=main]"
_FURNITURE = (
    "nav, [role=navigation], [role=banner], [role=contentinfo], [role=search], [role=complementary], [role=dialog]"
)
# Inside an article these hold its title, its notes or its author.
_SITE_PARTS, _ARTICLES = "header, footer, aside", ("article", "main", "section")
# Older pages say the same in an id or a class.
_FURNITURE_NAME = re.compile(
    r"(?:^|\s)(?:(?:site|page|main|top|left|right|global)[-_]?)?"
    r"(?:nav(?:bar|igation|header|footer)?|menu(?:bar)?|sidebar|header|footer|masthead|banner|breadcrumbs?"
    r"|(?:cookie|consent)[-_]?(?:banner|bar|notice|consent))(?:\s|$)",
    re.IGNORECASE,
)
_MAY_BE_NAMED = "div[id], div[class], ul[id], ul[class], table[id], table[class], td[id], td[class]"
_FIELDS = "input[value]:not([type=hidden i], [type=password i], [type=checkbox i], [type=radio i])"


def read_html(source: Input) -> str:
    """Inline tags do not split words; block tags do. A page that is all furniture, with no script, is read whole."""
    page = _parse(_markup(source))
    has_script = page.css_first("script") is not None
    unread = max(map(_words_to_load, page.css(_LOADERS)), default=0)
    revealed = _lay_out(page, has_script)
    whole = page.body.text() if page.body else ""
    text = _content(page, revealed) if whole.strip() else ""
    text = _tidy(text.strip() or ("" if has_script else whole))
    if not text or word_count(text) < min(_WORDS_IN_A_NOTICE, unread):
        beyond = " beyond a notice" if text else ""
        raise source.origin.error(
            None, f"this page has no text{beyond}. If a script or a frame draws it, save it again from a browser"
        )
    return text


def read_html_part(source: Input) -> str:
    """The body of a mail, or a part of another document. It belongs to no site, so it has no furniture."""
    return visible_text(_markup(source))


def visible_text(markup: str) -> str:
    page = _parse(markup)
    _lay_out(page, has_script=False)
    return _tidy(page.body.text() if page.body else "")


def _markup(source: Input) -> str:
    data = read_binary(source)
    return decoded(source, data, source.label or _declared_charset(data))


def _declared_charset(data: bytes) -> str | None:
    head = data[:_BYTES_OF_A_HEAD].decode("latin-1")
    declarations = [head.partition(">")[0]] if head.startswith("<?xml") else []
    for meta in _parser()(head).css("meta[charset], meta[http-equiv='content-type' i]"):
        declarations.append(f"charset={meta.attributes['charset']}" if "charset" in meta.attributes else meta.html)
    label = next((found[1] for found in map(_CHARSET.search, declarations) if found), None)
    # A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    encoding = webencodings.lookup(label or "")
    return None if encoding and encoding.name.startswith("utf-16") else label


def _parser() -> Any:
    from selectolax.lexbor import LexborHTMLParser

    return LexborHTMLParser


def _parse(markup: str) -> Any:
    if markup.startswith("<?xml") or "www.w3.org/1999/xhtml" in markup[:2048]:
        from lxml import etree

        # To an HTML parser, <script/> opens a script that swallows the page. One that is not well-formed is HTML.
        with suppress(etree.XMLSyntaxError):
            tree = etree.fromstring(markup.encode(), etree.XMLParser(encoding="utf-8", resolve_entities=False))
            markup = re.sub(r"<([\w:-]+)([^<>]*)/>", r"<\1\2></\1>", etree.tostring(tree, encoding="unicode"))
    # A browser shows such a template in the place where it stands.
    return _parser()(re.sub(r"<template(?=[^<>]*\sshadowrootmode)", "<div", markup, flags=re.IGNORECASE))


def _words_to_load(loader: Any) -> int:
    """How much a page may have that is not read. A frame may have any amount."""
    if loader.tag in ("script", "template", "noscript"):
        return word_count(loader.text() or re.sub("<[^<>]*>", " ", loader.html))  # a template has no text of its own
    return _WORDS_IN_A_NOTICE


def _lay_out(page: Any, has_script: bool) -> list[Any]:
    """Remove what is not shown, and end a line at each block. Returns the hidden parts that stay."""
    for frame in page.css("iframe[srcdoc]"):
        frame.insert_after(f"\n{visible_text(frame.attributes['srcdoc'] or '')}\n")
    for node in reversed(page.css(_NEVER_SHOWN)):
        node.remove()
    # The whole of a page is hidden only until it has loaded.
    hidden = [node for node in page.css(_HIDDEN) if node.tag not in ("html", "body")]
    all_words = _words(page.body) if has_script and hidden and page.body else 0
    revealed = []
    for node in reversed(hidden):
        # A script may show a part that it can find by an attribute, or one that holds most of the page's words.
        if has_script and (node.attributes.keys() - {"hidden", "style"} or 2 * _words(node) > all_words):
            revealed.append(node)
        else:
            node.remove()
    for node in page.css(_FIELDS):
        node.insert_after(f" {node.attributes['value'] or ''} ")
    for node in page.css(_BLOCKS):
        node.insert_before("\n")
        node.insert_after("\n")
    return revealed[::-1]


def _tidy(text: str) -> str:
    return "\n".join(filter(None, (" ".join(line.split()) for line in text.split("\n"))))


def _content(page: Any, revealed: list[Any]) -> str:
    mains = [node for node in page.css(_MAIN) if not _is_inside(node, ("main",))]
    if len(mains) != 1 or not mains[0].text().strip():
        return _without_furniture(page.body)
    # A page that is sent in pieces has its later pieces at the end of its body, from where a script moves them.
    parts, main_words = [mains[0]], _words(mains[0]) if revealed else 0
    for node in revealed:
        is_apart = not any(_holds(part, node) or _holds(node, part) for part in parts)
        if is_apart and (_is_a_late_piece(node) or _words(node) > main_words):
            parts.append(node)
    return "\n".join(map(_without_furniture, parts))


def _holds(outer: Any, node: Any) -> bool:
    return any(around.mem_id == outer.mem_id for around in (node, *_ancestors(node)))


def _is_a_late_piece(node: Any) -> bool:
    return "hidden" in node.attributes and node.parent is not None and node.parent.tag == "body"


def _without_furniture(root: Any) -> str:
    for node in reversed(root.css(_FURNITURE)):
        node.remove()
    if root.tag != "body":
        return str(root.text())
    for node in reversed(root.css(_SITE_PARTS)):
        if not _belongs_to_the_page(node):
            node.remove()
    named = list(filter(_is_named_as_furniture, root.css(_MAY_BE_NAMED)))
    prose = _prose(root) if named else 0
    for node in reversed(named):
        # A wrapper of the whole page may be called "sidebar" for having one.
        if 2 * _prose(node) < prose and not _belongs_to_the_page(node):
            node.remove()
    return str(root.text())


def _is_named_as_furniture(node: Any) -> bool:
    return bool(_FURNITURE_NAME.search(f"{node.attributes.get('id') or ''} {node.attributes.get('class') or ''}"))


def _belongs_to_the_page(node: Any) -> bool:
    return _is_inside(node, _ARTICLES) or _is_the_title(node)


def _ancestors(node: Any) -> Iterator[Any]:
    while (node := node.parent) is not None:
        yield node


def _is_inside(node: Any, tags: tuple[str, ...]) -> bool:
    return any(ancestor.tag in tags for ancestor in _ancestors(node))


def _is_the_title(node: Any) -> bool:
    """A header may be the page's own: a heading, and more words than links."""
    return node.css_first("h1") is not None and 2 * _prose(node) > _words(node)


def _prose(node: Any) -> int:
    """How many of its words are not links."""
    return _words(node) - sum(map(_words, node.css("a[href]")))


def _words(node: Any) -> int:
    return len(re.findall(r"\w+", node.text(separator=" ")))
