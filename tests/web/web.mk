# The Django and WordPress plug-ins: their linters, the newest Django, and their demonstration.

VENV := $(TARGET)/python
PYTHON := $(wildcard examples/applications/*.py) plugins/django tests/web

.PHONY: demo-web lint-web newest-django
demo-web: tools all
	@root=$$($(ROOT) trixie web) && stage=$$(tests/harness/stage.sh) && \
	    tests/harness/start.sh $(addprefix --with tests/web/,django.sh visitor.py demo.sh) \
	        "$$stage:$$root" /opt/tests/demo.sh

$(VENV)/ready: tests/web/linters.txt
	@$(NEED) python3-venv
	/usr/bin/python3 -m venv --clear '$(VENV)'
	'$(VENV)/bin/pip' install --quiet --requirement $<
	@touch '$@'

lint: lint-web
lint-web: $(VENV)/ready
	@$(NEED) php-cli shellcheck
	'$(VENV)/bin/ruff' check --no-cache $(PYTHON)
	'$(VENV)/bin/ruff' format --no-cache --check plugins/django tests/web
	'$(VENV)/bin/mypy' --strict --cache-dir '$(VENV)/cache' plugins/django/django_yescrypt
	for file in plugins/wordpress/*.php examples/applications/*.php; do php -l "$$file" || exit; done
	shellcheck --external-sources tests/web/*.sh tests/vectors/*.sh

# The hosts have no network, so the wheels for Debian 13's Python are fetched here.
WITH_OTHERS += web_sites:: every_web_format
test-others: newest-django
newest-django: $(VENV)/ready
	rm -f '$(FOR_TESTS)'/*.whl
	'$(VENV)/bin/pip' download --quiet --python-version 3.13 --only-binary :all: \
	    --dest '$(FOR_TESTS)' Django
