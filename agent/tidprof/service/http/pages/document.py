"""The frame of the service's plain pages, and the page that says why a request was refused."""

from collections.abc import Sequence
from html import escape

from tidprof.service.http.exchange import HTML_TYPE, Refusal, Response
from tidprof.service.http.pages.links import link
from tidprof.viewer.assembly import assemble

_TITLES = {400: "That cannot be shown", 404: "Nothing there"}


def document(
    title: str,
    headline: str,
    main: str,
    scripts: Sequence[str],
    styles: Sequence[str] = (),
    data: object = None,
) -> bytes:
    """All three texts are HTML."""
    body = (
        f"<body class=document><header><div class=title-row><h1 id=title>{title}</h1>"
        f"<span id=headline>{headline}</span><span id=page-buttons>"
        '<button id=theme class=link title="Switch the theme (d)"></button></span></div></header>'
        f"\n{main}"
    )
    return assemble(body, styles, ("document", *scripts), data)


def error_page(refusal: Refusal, path: str, form: str) -> Response:
    """`form` is empty for a client that may not see the targets."""
    plain = refusal.response
    choices = "".join(link(*each) for each in refusal.links.items())
    # Relative, since a proxy may serve the pages under a prefix.
    home = link("Status", "../" * (path.count("/") - 1) or "./")
    main = (
        f"<main><p id=why role=alert>{escape(plain.body.decode())}</p>"
        f"<div class=choices>{choices}</div>{form}<div class=choices>{home}</div></main>"
    )
    title = _TITLES.get(plain.status, plain.status.phrase)
    page = document(
        title, f"tidprof · status {plain.status.value} · times are in UTC", main, ["error"]
    )
    return Response(page, HTML_TYPE, plain.status, plain.headers)
