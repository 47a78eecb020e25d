"""`report.html`: a run's table and picture in one self-contained file."""

import base64
import io

from rich.console import Console
from rich.table import Table

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>DeepPhaseCut</title>
<pre style="overflow-x: auto">{code}</pre>
<img style="max-width: 100%" alt="Each method's images beside the truth" src="data:image/png;base64,PICTURE">
</html>
"""


def page(table: Table, png: bytes) -> str:
    console = Console(file=io.StringIO(), record=True, width=100)
    console.print(table)
    template = _PAGE.replace("PICTURE", base64.b64encode(png).decode())
    return console.export_html(code_format=template, inline_styles=True)
