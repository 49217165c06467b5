"""The server's `/docs`: its OpenAPI description as a page that needs no network."""

from collections.abc import Iterator
from html import escape
from typing import Any

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>runexp API</title>
<link rel="icon" href="data:,">
<style>
:root { color-scheme: light dark }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 52rem; margin: 2rem auto; padding: 0 1rem }
pre { white-space: pre-wrap }
td { padding: .1rem 1rem .1rem 0; vertical-align: top }
</style>
<h1>API</h1>
<p>You can <a href="./">try the model</a>, or give <a href="openapi.json">openapi.json</a> to a
tool that writes clients.</p>
<pre>curl http://HOST:PORT/predict --json '{"texts": ["Ada left Port Elm"]}'</pre>
"""


def api_page(openapi: dict[str, Any]) -> str:
    """Each route with its statuses, and then each schema with its fields."""
    return _HEAD + "\n".join(_sections(openapi))


def _sections(openapi: dict[str, Any]) -> Iterator[str]:
    for path, methods in openapi["paths"].items():
        for method, route in methods.items():
            statuses = {code: reply["description"] for code, reply in route["responses"].items()}
            yield _section(f"{method.upper()} {path}", route["description"], statuses)
    for name, schema in reversed(openapi["components"]["schemas"].items()):
        fields = {field: _type(value) for field, value in schema["properties"].items()}
        yield _section(name, schema["description"], fields)


def _section(title: str, description: str, rows: dict[str, str]) -> str:
    cells = (f"<tr><td><code>{escape(key)}</code><td>{escape(rows[key])}" for key in rows)
    return f"<h2>{escape(title)}</h2><p>{escape(description)}</p><table>{''.join(cells)}</table>"


def _type(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(map(_type, schema["anyOf"]))
    if "items" in schema:
        return f"list of {_type(schema['items'])}"
    return str(schema.get("type") or schema["$ref"].rpartition("/")[2])
