"""Quotations that span a hyphen at a line's end, taken from a PDF's own source and looked for in the PDF."""

import re
from pathlib import Path

import click
import pypdfium2

import lshdb
from benchmarks.harness import bench, table

_SIDE = 5


def _letters(text):
    return re.sub(r"[\W_]", "", text).lower()


def quotations(pdf, source):
    """Eleven words of the source, around each word that the PDF breaks. The reader under test has no part in it."""
    printed = " ".join(page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(pdf))
    words, written = re.sub(r"(?<=[a-z])-\r\n(?=[a-z])", "\ufffe", printed).split(), source.split()
    keys = list(map(_letters, written))
    places = {tuple(keys[at : at + 2 * _SIDE + 1]): at for at in range(len(keys))}
    for at, word in enumerate(words):
        if re.search("[\ufffe\x02]", word):
            wanted = tuple(map(_letters, words[at - _SIDE : at + _SIDE + 1]))
            if all(wanted) and len(wanted) > 2 * _SIDE and wanted in places:
                yield " ".join(written[places[wanted] : places[wanted] + len(wanted)])


@click.command("hyphens")
@click.argument("pairs", nargs=-1, required=True, metavar="PDF=SOURCE...")
def main(pairs):
    """SOURCE is the same document as text or HTML, or a folder of such files."""
    rows = []
    with bench() as run:
        for pdf, source in (map(Path, pair.split("=")) for pair in pairs):
            files = sorted(source.glob("*.html")) if source.is_dir() else [source]
            quoted = list(quotations(pdf, " ".join(map(lshdb.read_document, files))))
            collection = run.db.create(pdf.name, passages=True)
            collection.add(pdf)
            rows.append([pdf.name, len(quoted), sum(bool(collection.passages(text)) for text in quoted)])
    rows.append(["all", *(sum(row[at] for row in rows) for at in (1, 2))])
    table("Quotations across a line-end hyphen", ["PDF", "quotations", "found"], rows)
