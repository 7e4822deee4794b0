"""Django's passwords, hashed and checked by yescryptd. docs/django.md is the manual."""

from .hasher import Hasher
from .middleware import UnavailableMiddleware
from .service import Unavailable

__all__ = ["Hasher", "Unavailable", "UnavailableMiddleware"]
