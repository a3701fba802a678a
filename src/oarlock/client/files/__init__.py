"""Copying files between this machine and a folder that is reached only through a shell.

    shell.py      that folder, and how to list it
    download.py   from there to here, trusting none of the names that come
    upload.py     from here to there
    results.py    what a job made, from the folders of all its replicas

The other side needs sh, find, stat, readlink, xargs and tar, from GNU or BusyBox. A file gets its
real name only when it is whole, and one with the same size and time is taken to be there already.
"""
