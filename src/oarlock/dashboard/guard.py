"""Who may read the page's data: only the browser of the user who started it.

Every user of the machine can reach a loopback port, so data needs the token. Every site that the
user visits can send requests to it, under its own name too (DNS rebinding), so `Host` and `Origin`
are checked. The port in `Host` is not, since `ssh -L` may forward from another.
"""

import hmac

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

_HOSTS = ("127.0.0.1", "localhost", "[::1]")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self';"
    " connect-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none';"
    " frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def guard(token: str) -> Middleware:
    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "")
        name, _, port = host.rpartition(":")
        if not (host in _HOSTS or (name in _HOSTS and port.isdecimal())):
            raise web.HTTPForbidden(text="Open this page as localhost or 127.0.0.1.")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            raise web.HTTPForbidden(text="Other sites may not read this page.")
        given = request.headers.get("Authorization", "").encode(errors="replace")
        is_known = hmac.compare_digest(given, f"Bearer {token}".encode())
        if request.path.startswith("/api/") and not is_known:
            raise web.HTTPUnauthorized(text="Open the address that `oarlock dashboard` printed.")
        return await handler(request)

    return check


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
    response.headers["Cache-Control"] = "no-store" if "/api/" in request.path else "no-cache"
