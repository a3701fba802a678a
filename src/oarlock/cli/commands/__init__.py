"""A module for each command. `app.COMMANDS` lists them, and imports one when it is called."""
