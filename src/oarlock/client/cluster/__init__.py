"""Jobs on a cluster. Importing from here loads the HTTP client."""
