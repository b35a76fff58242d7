"""Cutting text into the pages that frames show."""

from dataclasses import dataclass

from nightloom.context.frames.notation import CLOSE, OPEN, RIGHT_HALF, to_cells, to_text

CELL_WIDTH, CELL_HEIGHT = 8, 16
FEWEST_ROWS = 2  # Some servers refuse an image that is lower than one of their patches.


@dataclass(frozen=True)
class Shape:
    """The size of a full frame, in pixels."""

    width: int
    height: int

    @property
    def columns(self) -> int:
        return self.width // CELL_WIDTH

    @property
    def rows(self) -> int:
        return self.height // CELL_HEIGHT


@dataclass(frozen=True)
class Page:
    text: str
    width: int
    height: int


def paginate(text: str, shape: Shape) -> list[Page]:
    """No text added at the end changes any page but the last."""
    cells = to_cells(text)
    pages = []
    start = 0
    while start < len(cells):
        rows = rows_of(cells, shape, start)
        shown = _without_cut_escape("".join(rows))
        start += len(shown)
        height = max(len(rows), FEWEST_ROWS) * CELL_HEIGHT
        pages.append(Page(to_text(shown), shape.width, height))
    return pages


def rows_of(cells: str, shape: Shape, start: int = 0) -> list[str]:
    """One page's rows. A wide character that would straddle two rows moves to the second."""
    rows: list[str] = []
    while start < len(cells) and len(rows) < shape.rows:
        end = start + shape.columns
        if cells.startswith(RIGHT_HALF, end):
            end -= 1
        rows.append(cells[start:end])
        start = end
    return rows


def _without_cut_escape(cells: str) -> str:
    opened = cells.rfind(OPEN)
    return cells[:opened] if opened > cells.rfind(CLOSE) else cells
