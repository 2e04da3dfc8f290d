"""Draws how full each page was: a panel for each way of filtering, a row for each user, a bar for each page."""

from collections.abc import Iterator

from trial import PAGE, Outcome

_TITLE = f"How full each page of {PAGE} is, for the heaviest users"
_WIDTH = 930
_LEFT = 50
_TOP = 88
_PANEL_STEP = 220
_PANEL_WIDTH = 200
_PANEL_HEIGHT = 220
_POSTS = "#1f6fb2"
_MISSING = "#f6d5c3"


def svg(outcomes: list[Outcome]) -> str:
    bottom = _TOP + _PANEL_HEIGHT
    height = bottom + 36
    lines = [
        (
            f"<svg xmlns='http://www.w3.org/2000/svg' width='{_WIDTH}' height='{height}' "
            f"viewBox='0 0 {_WIDTH} {height}' font-family='sans-serif' font-size='13' fill='#222'>"
        ),
        f"<title>{_TITLE}</title>",
        "<rect width='100%' height='100%' fill='white'/>",
        f"<text x='{_LEFT}' y='26' font-size='15' font-weight='bold'>{_TITLE}</text>",
        f"<rect x='710' y='15' width='18' height='11' fill='{_POSTS}'/><text x='734' y='25'>posts</text>",
        f"<rect x='790' y='15' width='18' height='11' fill='{_MISSING}'/><text x='814' y='25'>empty places</text>",
        (
            f"<text transform='translate({_LEFT - 14} {bottom - _PANEL_HEIGHT // 2}) rotate(-90)' "
            "text-anchor='middle'>users, heaviest at the top</text>"
        ),
    ]
    for place, outcome in enumerate(outcomes):
        lines += _panel(outcome, _LEFT + place * _PANEL_STEP)
    return "\n".join([*lines, "</svg>", ""])


def _panel(outcome: Outcome, left: int) -> Iterator[str]:
    pages = len(outcome.page_sizes[0])
    step_x = _PANEL_WIDTH / pages
    step_y = _PANEL_HEIGHT / len(outcome.page_sizes)
    posts = ""
    missing = ""
    for user, sizes in enumerate(outcome.page_sizes):
        for page, size in enumerate(sizes):
            x = left + page * step_x
            y = _TOP + (user + 0.5) * step_y
            filled = 0.9 * step_x * size / PAGE
            if size > 0:
                posts += f"M{x:.4g} {y:.4g}h{filled:.3g}"
            if size < PAGE:
                missing += f"M{x + filled:.4g} {y:.4g}h{0.9 * step_x - filled:.3g}"
    below = _TOP + _PANEL_HEIGHT + 18
    yield f"<text x='{left}' y='{_TOP - 28}' font-weight='bold'>{outcome.way.capitalize()}</text>"
    yield f"<text x='{left}' y='{_TOP - 10}'>{outcome.full_pages} of {outcome.pages} pages are full</text>"
    for path, colour in ((posts, _POSTS), (missing, _MISSING)):
        if path:
            yield f"<path d='{path}' stroke='{colour}' stroke-width='{0.8 * step_y:.3g}'/>"
    yield f"<text x='{left}' y='{below}'>page 1</text>"
    yield f"<text x='{left + _PANEL_WIDTH}' y='{below}' text-anchor='end'>page {pages}</text>"
