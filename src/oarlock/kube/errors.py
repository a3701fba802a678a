"""What can go wrong between us and the API server. `str()` of each error is one line."""


class KubeError(Exception):
    def __init__(self, message: str) -> None:
        super().__init__(" ".join(message.split()))


class CredentialsError(KubeError):
    """There is no usable kubeconfig, service account or credential plugin."""


class Unreachable(KubeError):
    """The network, TLS or a deadline failed. A write may still have been stored."""


class ApiError(KubeError):
    """The server refused a request."""

    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(message or f"the API server answered {status} {reason}")
        self.status = status
        self.reason = reason
        self.message = message


class Unauthorized(ApiError):
    """The server refused the credentials, even after they were loaded again."""


class Forbidden(ApiError):
    """RBAC, a quota or an admission rule said no."""


class NotFound(ApiError):
    """No such object, namespace or resource type."""


class Conflict(ApiError):
    """The object changed since it was read. Read it and decide again."""


class AlreadyExists(ApiError):
    """The name is taken, and not necessarily by an object of ours."""


class Invalid(ApiError):
    """The request is malformed. Sending it again cannot help."""


class Gone(ApiError):
    """The resource version or continue token has expired. List again."""


class Overloaded(ApiError):
    """A 429 or 5xx that outlasted the retries which the server asked for."""


_BY_STATUS: dict[int, type[ApiError]] = {
    400: Invalid,
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    410: Gone,
    422: Invalid,
    429: Overloaded,
}


def api_error(status: int, reason: str, message: str) -> ApiError:
    """The most specific error for a refusal."""
    if reason == "AlreadyExists":
        return AlreadyExists(status, reason, message)
    error = Overloaded if status >= 500 else _BY_STATUS.get(status, ApiError)
    return error(status, reason, message)
