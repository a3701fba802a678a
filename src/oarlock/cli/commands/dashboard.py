"""`oarlock dashboard`."""

import asyncio
import errno
import secrets
import tempfile
import threading
import webbrowser
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Annotated

from typer import Option

from oarlock.cli import parameters as p
from oarlock.cli.cluster_flags import ClusterFlags
from oarlock.cli.streams import note
from oarlock.client.errors import Error
from oarlock.dashboard.server import HOST, serving

USUAL_PORT = 8710


async def dashboard(
    port: Annotated[
        int | None,
        Option(min=0, max=65535, metavar="N", help="On loopback. By default 8710, if it is free."),
    ] = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
    all_namespaces: p.AllNamespaces = False,
    *,
    target: ClusterFlags,
) -> None:
    """Show cluster jobs and local runs on a live page.

    The page is read-only, and only for you. From another machine, forward its port with ssh -L.
    """
    token = secrets.token_urlsafe(24)
    async with AsyncExitStack() as stack:
        for candidate in (USUAL_PORT, 0) if port is None else (port,):
            try:
                server = serving(target, candidate, token, all_namespaces=all_namespaces)
                bound = await stack.enter_async_context(server)
                break
            except OSError as error:
                if port is not None or error.errno != errno.EADDRINUSE:
                    why = "is in use" if error.errno == errno.EADDRINUSE else "may not be used"
                    raise Error(f"port {candidate} {why}: give another with --port") from None
        url = f"http://{HOST}:{bound}/#token={token}"
        print(url, flush=True)
        note("keep that address to yourself; Ctrl-C stops the dashboard")
        if not no_browser:
            _open(url, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        await asyncio.Event().wait()


def _open(url: str, private: Path) -> None:
    """Open the page by way of a file, since every user can read a browser's command line."""
    page = private / "dashboard.html"
    page.write_text(f'<meta http-equiv="refresh" content="0; url={url}">')
    threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
