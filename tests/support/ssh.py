"""What an MPI image does for ssh, as commands for a stand-in image."""

from testbed.environments import environment

_SERVE = """
echo sshd:x:100:0::/:/bin/false >> /etc/passwd
mkdir -p /var/empty
exec {ssh}/sshd -De -h /root/.ssh/id_rsa -o StrictModes=no -o SetEnv=PATH=$PATH
"""
_WITH_SSH = """
mkdir -p /tmp/bin
printf '#!/bin/sh\\nexec {ssh}/ssh {options} "$@"' > /tmp/bin/ssh
chmod +x /tmp/bin/ssh
PATH=/tmp/bin:$PATH exec "$@"
"""


def sshd():
    return ["sh", "-c", _SERVE.format(ssh=environment("openssh") / "bin")]


def with_ssh(*command):
    options = "-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null"
    script = _WITH_SSH.format(ssh=environment("openssh") / "bin", options=options)
    return ["sh", "-c", script, "-", *command]
