"""`cp`: between this machine and a claim."""

import os
import re
from pathlib import Path

from oarlock.client.errors import Error
from oarlock.client.files.download import copy_from
from oarlock.client.files.results import inside
from oarlock.client.files.transfer import Tally, Transfer, with_retries
from oarlock.client.files.upload import copy_to
from oarlock.model.job import Json
from oarlock.model.settings import Settings
from .connection import ClusterClient
from .helper import MOUNT_PATH, Helper, PodShell
from .pod_security import is_restricted, restrict

_ON_CLAIM = re.compile(r"pvc/([^:/]+):(.*)", re.DOTALL)


class Copy:
    """Raises Error at once, unless just one side is on a claim and the source may exist."""

    def __init__(self, source: str, destination: str, image: str | None, overwrite: bool) -> None:
        sides = _ON_CLAIM.fullmatch(source), _ON_CLAIM.fullmatch(destination)
        if all(sides) or not (remote := sides[0] or sides[1]) or not (source and destination):
            raise Error("write one side as pvc/NAME:PATH, and the other as a path on this machine")
        self._is_upload = sides[1] is not None
        self._here = os.path.expanduser(source if self._is_upload else destination)  # noqa: PTH111
        self._claim, self._path = remote[1], inside(remote[2])
        self._into_folder = remote[2].endswith("/")
        self._image, self._overwrite = image or Settings().wait_image, overwrite
        if self._is_upload and not Path(self._here).exists():
            raise Error(f"{source} does not exist")

    async def run(self, cluster: ClusterClient, tally: Tally) -> Transfer:
        api, namespace, title = cluster.api, cluster.namespace, f"pvc/{self._claim}"
        main: Json = {"image": self._image}
        pod = {"containers": [main]}
        if await is_restricted(api, namespace):
            restrict(pod)
        helper = Helper(api, namespace, self._claim, (pod, main), writes=self._is_upload)

        async def copy() -> object:
            async with helper.running(tally) as container:
                volume = PodShell(api, container, MOUNT_PATH, title)
                options = {"overwrite": self._overwrite}
                if not self._is_upload:
                    return await copy_from(volume, self._path, self._here, tally, **options)
                path = self._path + "/" * self._into_folder
                return f"{title}:{await copy_to(volume, Path(self._here), path, tally, **options)}"

        return tally.result(await with_retries(copy, tally))
