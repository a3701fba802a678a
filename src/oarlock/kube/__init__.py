"""A thin Kubernetes client over plain dictionaries. It knows nothing of training.

Import from the modules: `resources` and `errors` load without an HTTP library.
"""
