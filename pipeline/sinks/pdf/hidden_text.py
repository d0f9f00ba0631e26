"""The invisible text that an earlier OCR left on a PDF page."""

from collections.abc import Iterator

from pikepdf import (
    Dictionary,
    Name,
    Object,
    Page,
    Pdf,
    parse_content_stream,
    unparse_content_stream,
)

INVISIBLE = 3  # the text rendering mode
SHOWING = {"Tj", "TJ", "'", '"'}


def has_hidden_text(page: Page) -> bool:
    return any(_without_hidden(holder) is not None for holder in _holders(page.obj, set()))


def remove_hidden_text(pdf: Pdf, page: Page) -> None:
    for holder in _holders(page.obj, set()):
        if (content := _without_hidden(holder)) is None:
            continue
        if holder.objgen == page.obj.objgen:
            page.Contents = pdf.make_stream(content)
        else:
            holder.write(content)


def _holders(holder: Object, seen: set[tuple[int, int]]) -> Iterator[Object]:
    """The page, and the forms that it draws."""
    yield holder
    forms = holder.get(Name.Resources, Dictionary()).get(Name.XObject, Dictionary())
    for step in parse_content_stream(holder, "Do"):
        form = forms.get(str(step.operands[0])) if step.operands else None
        if form is not None and form.get(Name.Subtype) == Name.Form and form.objgen not in seen:
            seen.add(form.objgen)
            yield from _holders(form, seen)


def _without_hidden(holder: Object) -> bytes | None:
    """Where visible text follows in the same text object, its place depends on what is hidden."""
    steps, modes = parse_content_stream(holder), [0]
    hidden, doomed = list[int](), set[int]()
    for at, step in enumerate(steps):
        operator = str(step.operator)
        if operator == "q":
            modes.append(modes[-1])
        elif operator == "Q":
            modes = modes[:-1] or [0]
        elif operator == "Tr" and step.operands:
            modes[-1] = int(step.operands[0])
        elif operator in SHOWING and modes[-1] == INVISIBLE:
            hidden.append(at)
        elif operator in SHOWING:
            hidden = []
        elif operator == "ET":
            doomed.update(hidden)
            hidden = []
    kept = [step for at, step in enumerate(steps) if at not in doomed]
    return unparse_content_stream(kept) if doomed else None
