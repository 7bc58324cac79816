"""HTML and XHTML: a page's content, without the menus, banners and footers that its whole site shares.

Only what the markup itself calls furniture is left out. Extractors that guess at the main text were seen to drop most
of some pages, and two pages that lose what tells them apart would count as duplicates.
"""

import re
from contextlib import suppress
from typing import Any

from lshdb.errors import needing_extra
from lshdb.sources.documents.plain import read_binary
from lshdb.sources.text import Input, is_decoded

_UNSEEN = (
    "head, script, style, template, noscript, iframe, rt, rp, svg title, dialog:not([open]), [hidden], "
    "[style*='display:none' i], [style*='display: none' i], "
    "[style*='visibility:hidden' i], [style*='visibility: hidden' i]"
)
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
_FIELDS = "input[value]:not([type=hidden i], [type=password i], [type=checkbox i], [type=radio i])"


def read_html(source: Input) -> str:
    """Inline tags do not split words; block tags do. A page that is all furniture, with no script, is read whole."""
    page = _parse(source)
    has_script = page.css_first("script") is not None
    for node in reversed(page.css(_UNSEEN)):
        if node.tag not in ("html", "body"):  # a script shows those once it has loaded
            node.remove()
    for node in page.css(_FIELDS):
        node.insert_after(f" {node.attributes['value'] or ''} ")
    for node in page.css(_BLOCKS):
        node.insert_before("\n")
        node.insert_after("\n")
    whole = page.body.text() if page.body else ""
    text = _content(page) if whole.strip() else ""
    text = "\n".join(
        filter(None, (" ".join(line.split()) for line in (text.strip() or ("" if has_script else whole)).split("\n")))
    )
    if not text:
        raise source.origin.error(None, "this page has no text. If a script draws it, save it again from a browser")
    return text


def _parse(source: Input) -> Any:
    """The parsers get the bytes, and so follow the page's own charset, unless the caller has named an encoding."""
    with needing_extra("html"):
        from lxml import etree
        from selectolax.lexbor import LexborHTMLParser
    data = read_binary(source)
    if source.encoding != "utf-8-sig":
        markup: str | bytes = data.decode(source.encoding, "surrogateescape")
    else:
        markup = data
    if isinstance(markup, str) and not is_decoded(markup):
        raise source.origin.error(None, source.misencoded())
    if b"<?xml" in data[:8] or b"www.w3.org/1999/xhtml" in data[:2048]:
        # To an HTML parser, <script/> opens a script that swallows the page. One that is not well-formed is HTML.
        with suppress(etree.XMLSyntaxError):
            parser = etree.XMLParser(encoding=None if markup is data else "utf-8", resolve_entities=False)
            tree = etree.fromstring(data if isinstance(markup, bytes) else markup.encode(), parser)
            markup = re.sub(r"<([\w:-]+)([^<>]*)/>", r"<\1\2></\1>", etree.tostring(tree, encoding="unicode"))
    page = LexborHTMLParser(markup, encoding=True)
    if (
        isinstance(markup, bytes)
        and page.body
        and "\ufffd" in page.body.text()
        and not is_decoded(data.decode("utf-8", "surrogateescape"))
    ):
        raise source.origin.error(None, source.misencoded())
    return page


def _content(page: Any) -> str:
    mains = [node for node in page.css(_MAIN) if not _is_inside(node, ("main",))]
    root = mains[0] if len(mains) == 1 and mains[0].text().strip() else page.body
    for node in reversed(root.css(_FURNITURE)):
        node.remove()
    for node in reversed(root.css(_SITE_PARTS)):
        if root.tag == "body" and not (_is_inside(node, _ARTICLES) or _is_the_title(node)):
            node.remove()
    prose = _prose(root)
    for node in reversed(
        root.css("div[id], div[class], ul[id], ul[class], table[id], table[class], td[id], td[class]")
    ):
        named = _FURNITURE_NAME.search(f"{node.attributes.get('id') or ''} {node.attributes.get('class') or ''}")
        # A wrapper of the whole page may be called "sidebar" for having one.
        if (
            named
            and root.tag == "body"
            and 2 * _prose(node) < prose
            and not (_is_inside(node, _ARTICLES) or _is_the_title(node))
        ):
            node.remove()
    return str(root.text())


def _is_inside(node: Any, tags: tuple[str, ...]) -> bool:
    while (node := node.parent) is not None:
        if node.tag in tags:
            return True
    return False


def _is_the_title(node: Any) -> bool:
    """A header may be the page's own: a heading, and more words than links."""
    return node.css_first("h1") is not None and 2 * _prose(node) > _words(node)


def _prose(node: Any) -> int:
    """How many of its words are not links."""
    return _words(node) - sum(map(_words, node.css("a[href]")))


def _words(node: Any) -> int:
    return len(re.findall(r"\w+", node.text(separator=" ")))
