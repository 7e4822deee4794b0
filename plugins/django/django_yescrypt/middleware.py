"""Telling visitors that a failure is temporary."""

import logging

from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin

from .service import Unavailable

logger = logging.getLogger("django.request.yescrypt")


class UnavailableMiddleware(MiddlewareMixin):
    """Answers with status 503, where Django would give 500, when yescryptd gives no verdict."""

    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        if not isinstance(exception, Unavailable):
            return None
        logger.error("%s", exception)
        return HttpResponse(
            "Passwords cannot be checked or changed just now. Please try again in a minute.\n",
            content_type="text/plain; charset=utf-8",
            status=503,
            headers={"Retry-After": "60"},
        )
