from tests.local.conftest import workplace

__all__ = ["workplace"]
