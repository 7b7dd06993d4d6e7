"""Writes parsed Markdown as text in a given style."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from markdown_it.token import Token
from rich.cells import cell_len

from matins.notify.formats.parsing import parse, parse_line
from matins.notify.formats.styles import FENCE, Plain

# A wider table would wrap, so its rows are listed instead.
_WIDEST_TABLE = 72


@dataclass
class _Block:
    """markdown-it's own tree also nests emphasis, to a depth that nothing bounds."""

    token: Token
    children: list["_Block"] = field(default_factory=list)

    @property
    def spans(self) -> list[Token]:
        return self.children[0].token.children or []


def write(markdown: str, style: Plain) -> str:
    return "\n\n".join(_blocks(_tree(parse(markdown)), style))


def write_line(markdown: str, style: Plain) -> str:
    return " ".join(_spans(parse_line(markdown), style).split())


def _tree(tokens: list[Token]) -> list[_Block]:
    levels: list[list[_Block]] = [[]]
    for token in tokens:
        if token.nesting < 0:
            levels.pop()
            continue
        levels[-1].append(block := _Block(token))
        if token.nesting:
            levels.append(block.children)
    return levels[0]


def _blocks(blocks: list[_Block], style: Plain) -> Iterator[str]:
    return filter(None, (_block(block, style) for block in blocks))


def _block(block: _Block, style: Plain) -> str:
    match block.token.type:
        case "paragraph_open":
            return _spans(block.spans, style)
        case "heading_open":
            return _bold(block.spans, style)
        case "bullet_list_open" | "ordered_list_open":
            return "\n".join(_item(item, style) for item in block.children)
        case "blockquote_open":
            return _prefix("\n\n".join(_blocks(block.children, style)), "> ", style)
        case "fence" | "code_block":
            return _fenced(block.token.content.rstrip("\n"), style)
        case "table_open":
            rows = [row for section in block.children for row in section.children]
            return _table([[cell.spans for cell in row.children] for row in rows], style)
        case _:
            return style.rule


def _item(item: _Block, style: Plain) -> str:
    marker = f"{item.token.info}. " if item.token.info else style.bullet
    text = "\n".join(_blocks(item.children, style))
    lines = _prefix(text, " " * len(marker), style)
    if lines.startswith(" "):
        return marker + lines[len(marker) :]
    return f"{marker}\n{lines}"


def _prefix(text: str, prefix: str, style: Plain) -> str:
    """Code blocks stay at the margin, the only place where every service knows them."""
    lines, in_code = [], False
    for line in text.split("\n"):
        in_code ^= line == FENCE
        stays = in_code or line == FENCE or (line.startswith(">") and not style.indents_quotes)
        lines.append(line if stays else prefix + line)
    return "\n".join(lines)


def _fenced(code: str, style: Plain) -> str:
    return f"{FENCE}\n{style.code_block(code)}\n{FENCE}" if code.strip() else ""


def _table(rows: list[list[list[Token]]], style: Plain) -> str:
    has_links = any(span.attrs for row in rows for cell in row for span in cell)
    if style.fences and not has_links:
        cells = [["".join(span.content for span in cell) for cell in row] for row in rows]
        widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        if sum(widths) + 2 * len(widths) <= _WIDEST_TABLE:
            cells.insert(1, ["-" * width for width in widths])
            return _fenced("\n".join(_aligned(row, widths) for row in cells), style)
    # A name is repeated on every row, so a long one would multiply.
    names = [style.text("".join(span.content for span in cell)[:40]) for cell in rows[0]]
    if len(rows) == 1:
        return " · ".join(_spans(cell, style) for cell in rows[0])
    return "\n".join(style.bullet + _record(names, row, style) for row in rows[1:])


def _aligned(row: list[str], widths: list[int]) -> str:
    padded = (
        cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
    )
    return "  ".join(padded).rstrip()


def _record(names: list[str], row: list[list[Token]], style: Plain) -> str:
    values = [_bold(row[0], style), *(_spans(cell, style) for cell in row[1:])]
    pairs = zip(names, values, strict=True)
    return " · ".join(f"{name}: {value}" if name else value for name, value in pairs if value)


def _bold(spans: list[Token], style: Plain) -> str:
    mark = style.marks.get("strong", "")
    text = _spans([span for span in spans if span.tag != "strong"], style)
    return text and mark + text + mark


def _spans(spans: list[Token], style: Plain) -> str:
    """Neighbouring text is escaped as one, since a mention can be spelled across emphasis."""
    written: list[str] = []
    text = ""
    for span, following in zip(spans, [*spans[1:], None], strict=False):
        if span.type == "text":
            text += span.content
        elif span.nesting:
            if span is spans[0] and span.tag == "strong" and following:
                text += style.badges.get(following.content, "")
            text += style.marks.get(span.tag, "")
        else:
            before, markup = style.text(text), _span(span, style)
            makes_image = before.endswith("!") and markup.startswith("[")
            written += [before, " " * makes_image, markup]
            text = ""
    return "".join([*written, style.text(text)])


def _span(span: Token, style: Plain) -> str:
    match span.type:
        case "code_inline":
            return style.code(span.content)
        case "verbatim":
            return style.verbatim(span.content)
        case "link":
            return style.link(str(span.attrs["href"]), span.content)
        case "image":
            return style.image(str(span.attrs["href"]), span.content)
        case _:
            return style.newline
