"""Files that the dashboard hands out."""

import csv
import io
import re
from urllib.parse import quote

import bottle

#: The start of a cell that a spreadsheet would run.
FORMULA = re.compile(r"\A(?=[=+@-])(?!-[\d.e-]+\Z)")


def attachment(name: str, content_type: str, data: bytes) -> bottle.HTTPResponse:
    """Browsers replace whatever their file system does not allow in the name."""
    disposition = f"attachment; filename*=UTF-8''{quote(name, safe='', errors='replace')}"
    return bottle.HTTPResponse(data, content_type=content_type, content_disposition=disposition)


def without_formulas(text: str) -> bytes:
    """The CSV, in which a spreadsheet takes no experiment's name for a formula."""
    table = io.StringIO()
    rows = csv.reader(io.StringIO(text))
    csv.writer(table).writerows([FORMULA.sub("'", cell) for cell in row] for row in rows)
    return table.getvalue().encode(errors="replace")
