"""Exit statuses."""

OK = 0
FAILED = 1
REFUSED = 2
# As a shell reports SIGINT and SIGPIPE.
INTERRUPTED = 130
PIPE_CLOSED = 141
