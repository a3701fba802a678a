"""`oarlock dashboard`."""

import asyncio
import errno
import secrets
import tempfile
import threading
import webbrowser
from contextlib import AsyncExitStack
from pathlib import Path

from oarlock.cli.jobs import blocking
from oarlock.cli.streams import note
from oarlock.client.cluster.connection import Target
from oarlock.client.errors import Error
from oarlock.dashboard.server import HOST, serving

USUAL_PORT = 8710


@blocking
async def serve(target: Target, port: int | None, *, all_namespaces: bool, browser: bool) -> None:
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
        address = f"http://{HOST}:{bound}/#token={token}"
        print(address, flush=True)
        note("keep that address to yourself; Ctrl-C stops the dashboard")
        if browser:
            _open(address, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        await asyncio.Event().wait()


def _open(address: str, private: Path) -> None:
    """By way of a file, since every user of the machine can read a browser's command line."""
    page = private / "dashboard.html"
    page.write_text(f'<meta http-equiv="refresh" content="0; url={address}">')
    threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
