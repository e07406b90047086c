"""An evaluation as one HTML page that needs no other file and runs no script."""

from base64 import b64encode
from collections.abc import Sequence
from html import escape

from index.evaluation.report import Figure, Report, Table
from index.evaluation.text import numeric_columns

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
:root { color-scheme: light dark; --ink: #1c2530; --soft: #566270; --line: #d9dee5;
  --paper: #fff; --band: #f4f6f9; --accent: #175d8d; }
@media (prefers-color-scheme: dark) { :root { --ink: #e4e9ef; --soft: #9aa7b5; --line: #36404c;
  --paper: #151a21; --band: #1d242d; --accent: #7dbbe6; } }
body { max-width: 64rem; margin: 0 auto; padding: 2.5rem 1.25rem; color: var(--ink);
  background: var(--paper); font: 16px/1.5 system-ui, sans-serif; }
h1 { margin: 0 0 .75rem; font-size: 1.8rem; line-height: 1.2; }
h2 { margin: 2.5rem 0 .75rem; font-size: 1.15rem; }
nav { display: flex; flex-wrap: wrap; gap: .25rem 1.25rem; padding-bottom: 1rem;
  border-bottom: 1px solid var(--line); font-size: .9rem; }
a { color: var(--accent); text-decoration: none; }
a:hover { text-decoration: underline; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; font-size: .92rem; font-variant-numeric: tabular-nums; }
th, td { padding: .35rem .8rem; text-align: left; }
th { border-bottom: 2px solid var(--accent); vertical-align: bottom; }
tbody tr:nth-child(even) { background: var(--band); }
tbody tr:last-child { border-bottom: 1px solid var(--line); }
.number { text-align: right; }
td.number { white-space: nowrap; }
img { max-width: 100%; background: #fff; }
p, footer { max-width: 48rem; color: var(--soft); font-size: .9rem; }
footer { margin-top: 3rem; }
@media print { nav { display: none; } section { break-inside: avoid; } }
"""


def to_html(report: Report) -> str:
    numbered = list(enumerate(report.sections, 1))
    links = "\n".join(f'<a href="#s{n}">{escape(section.title)}</a>' for n, section in numbered)
    sections = "\n".join(_section(n, section) for n, section in numbered)
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{escape(report.title)}</title>
<style>{_STYLE}</style>
</head>
<body>
<h1>{escape(report.title)}</h1>
<nav>{links}</nav>
<main>{sections}</main>
<footer>Made by dicom-node, a research and teaching aid and not a diagnostic device.</footer>
</body>
</html>
"""


def _section(number: int, section: Table | Figure) -> str:
    body = _table(section) if isinstance(section, Table) else _figure(section)
    note = f"<p>{escape(section.note)}</p>" if section.note else ""
    return f'<section id="s{number}">\n<h2>{escape(section.title)}</h2>\n{body}\n{note}</section>'


def _table(table: Table) -> str:
    styles = [' class="number"' if numeric else "" for numeric in numeric_columns(table)]

    def row(tag: str, cells: Sequence[str]) -> str:
        styled = zip(styles, map(escape, cells), strict=True)
        return f"<tr>{''.join(f'<{tag}{style}>{cell}</{tag}>' for style, cell in styled)}</tr>\n"

    body = "".join(row("td", cells) for cells in table.rows)
    return (
        f'<div class="scroll"><table>\n<thead>{row("th", table.columns)}</thead>\n'
        f"<tbody>{body}</tbody></table></div>"
    )


def _figure(figure: Figure) -> str:
    source = f"data:image/png;base64,{b64encode(figure.png).decode()}"
    return f'<img alt="{escape(figure.title)}" src="{source}">'
