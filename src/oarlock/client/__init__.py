"""The Python API, and all that the commands do besides reading arguments and printing.

    api/       the synchronous functions and classes that `oarlock` exports
    find.py    from what a user typed to a reader, for a run folder or a cluster job
    doctor/    the checks of a cluster, before a switch and after
    cluster/   connecting, submitting, listing and watching; ClusterReader
    local/     running jobs on this machine; FolderReader
    read/      the JobReader interface, and what it returns: status, diagnosis, logs
    files/     copying files to and from a folder that is behind a shell
    source/    from files, dictionaries and command lines to valid jobs

Imports go down this list.
"""
