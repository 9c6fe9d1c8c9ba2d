"""A Flask application, whose answers and ledger depend only on the requests."""

import json
import re

from flask import Flask, render_template_string

app = Flask(__name__)


@app.get("/order/<int:number>")
def order(number: int) -> str:
    items = json.loads(json.dumps({f"thé-{n}": n * number for n in range(number % 7)}))
    with open("ledger", "a") as ledger:
        print(number, sum(items.values()), file=ledger)
    page = render_template_string("{% for name in items %}<b>{{ name }}</b>{% endfor %}", items=items)
    return re.sub("<.*?>", " ", page)
