"""From files, dictionaries and command lines to valid jobs."""
