"""Turn a template into a page, in the browser's language and with every value escaped."""

import hashlib
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jinja2
from starlette.requests import Request
from starlette.responses import HTMLResponse

from sap_assets.errors import SapAssetsError
from sap_assets.plain_text import printable
from sap_assets.server.dependencies import caller_of
from sap_assets.server.language import Language, language_of, translations
from sap_assets.server.paths import PICK_USER, SIGN_OUT

STATIC = Path(__file__).with_name("static")
TEMPLATES = Path(__file__).with_name("templates")
# Values are escaped, so every angle bracket on a page belongs to a tag.
_BETWEEN_TAGS = re.compile(r">[^<]+<")


@dataclass(frozen=True)
class _Header:
    """What the top of a page shows to someone who is signed in."""

    user: str | None
    approvals: bool
    change_user_url: str | None
    sign_out_url: str | None
    csrf_token: str


def _header(request: Request) -> _Header | None:
    if (caller := caller_of(request)) is None:
        return None
    try:
        project = caller.searcher.project
    except SapAssetsError:
        # The page that reports a broken configuration must not need it.
        return None
    picks_user = caller.is_browser and not caller.by_oidc and project.access is not None
    return _Header(
        user=caller.user,
        approvals=caller.is_browser and project.rap is not None,
        change_user_url=PICK_USER if picks_user else None,
        sign_out_url=SIGN_OUT if caller.is_browser else None,
        csrf_token=caller.csrf_token,
    )


def render(
    request: Request, template: str, /, status_code: int = 200, **context: object
) -> HTMLResponse:
    page = _environment(language_of(request)).get_template(template)
    html = _replace_controls(page.render(request=request, header=_header(request), **context))
    return HTMLResponse(html, status_code, {"Vary": "Accept-Language", "Cache-Control": "no-store"})


def _replace_controls(html: str) -> str:
    """Replace the control characters in a page's text, some of which could show 0001 as 1000.

    Attributes stay as they are, since a form must send back the exact value.
    """
    return _BETWEEN_TAGS.sub(lambda text: "\n".join(map(printable, text[0].splitlines())), html)


def render_message(
    request: Request,
    status_code: int,
    title: str,
    advice: str,
    link: tuple[str, str] | None = None,
) -> HTMLResponse:
    """Render a page that says what happened and what to do. `link` is a label and an address."""
    return render(request, "message.html", status_code, title=title, advice=advice, link=link)


@cache
def _static_url(name: str) -> str:
    """Give a static file's address, which changes with its content so that no cache is stale."""
    return f"/static/{name}?v={hashlib.sha256((STATIC / name).read_bytes()).hexdigest()[:8]}"


@cache
def _environment(language: Language) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        extensions=["jinja2.ext.i18n"],
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    install = environment.install_gettext_translations  # type: ignore[attr-defined]
    install(translations(language.code), newstyle=True)
    environment.policies["ext.i18n.trimmed"] = True
    environment.globals.update(language=language, static_url=_static_url)
    environment.filters.update(
        number=language.number, day=language.day, moment=language.moment, ago=language.ago
    )
    return environment
