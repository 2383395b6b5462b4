# Each target installs what it needs, on Debian 12 or later. `make help` lists them.

SETUP := deploy/setup
PYTHON := .venv/bin/python
DEMO_OUTPUT := tidprof-demo.html
# Tools from npm and conda-forge, and the guests' files.
TIDPROF_CACHE ?= /var/cache/tidprof-tests
ARCH ?= $(shell uname -m)
MACHINE := $(subst amd64,x86_64,$(subst arm64,aarch64,$(ARCH)))
VERSION := $(shell sed -n 's/^__version__ = "\(.*\)"/\1/p' agent/tidprof/__init__.py)
TREE := build/tidprof-$(VERSION)-linux-$(MACHINE)
# The soak takes 20 minutes, so it runs only as BENCH=service_soak.
BENCH ?= $(filter-out %soak,$(basename $(notdir \
	$(shell grep -ls '^if __name__ == "__main__"' tests/bench/*.py))))

# Only installing packages and sampling need root. All else runs as the checkout's owner, and root
# writes no caches here, so that `sudo make` leaves nothing that its user cannot remove.
OWNER := $(shell stat -c %U .)
ifeq ($(shell id -u),0)
AS_OWNER := $(if $(filter-out root UNKNOWN,$(OWNER)),/sbin/runuser -u $(OWNER) --)
else
SUDO := sudo
endif
AS_ROOT := $(SUDO) env PYTHONDONTWRITEBYTECODE=1 TIDPROF_CACHE=$(TIDPROF_CACHE) MICROMAMBA=$(MICROMAMBA) \
	HYPOTHESIS_STORAGE_DIRECTORY=$(TIDPROF_CACHE)/hypothesis
# Start-up is measured with compiled modules, as an install has them.
BENCH_PYTHON := $(AS_ROOT) PYTHONDONTWRITEBYTECODE= PYTHONPYCACHEPREFIX=$(TIDPROF_CACHE)/modules $(PYTHON)
PYTEST := $(AS_ROOT) $(PYTHON) -m pytest -p no:cacheprovider --durations=10 \
	--numprocesses=2 --dist=loadgroup --no-loadscope-reorder
INSTALL_TOOLS := $(AS_ROOT) $(SETUP)/tools.sh

.PHONY: help setup setup-test setup-guests demo lint test test-slice test-all test-guests bench
.PHONY: tree dist deb rpm image clean
.NOTPARALLEL:

help: ## list the targets
	@sed -n 's/^\([a-z-]*\):.* ## /\1\t/p' Makefile | expand -t 14

setup: ## install bcc, and tidprof as .venv/bin/tidprof
	@$(SETUP)/debian.sh $(SETUP)/debian-run.txt
	@$(AS_OWNER) $(SETUP)/venv.sh

# pip works meanwhile, since each installer keeps only one core busy.
setup-test: ## install what `make test` needs, from apt, pip and npm
	@$(SETUP)/debian.sh $(SETUP)/debian-run.txt
	@$(AS_OWNER) $(SETUP)/venv.sh dev & \
	$(SETUP)/debian.sh $(SETUP)/debian-demo.txt $(SETUP)/debian-test.txt && $(INSTALL_TOOLS) quick; \
	status=$$?; wait $$! && exit $$status

setup-guests: ## install what builds and boots the QEMU guests
	@$(SETUP)/debian.sh $(SETUP)/debian-run.txt $(SETUP)/debian-demo.txt \
		$(SETUP)/debian-package.txt $(SETUP)/debian-guests.txt
	@$(AS_OWNER) $(SETUP)/venv.sh dev

demo: setup build/landscape ## profile a small program with JIT code, and write its flame graph
	@$(AS_ROOT) .venv/bin/tidprof record -F 499 -o $(DEMO_OUTPUT) -- build/landscape

# Without frame pointers, as distributions build.
build/landscape: $(wildcard deploy/demo/*)
	@$(SETUP)/debian.sh $(SETUP)/debian-demo.txt
	@$(AS_OWNER) mkdir -p build
	@$(AS_OWNER) gcc -O2 -fomit-frame-pointer -Wall -D_GNU_SOURCE -pthread $(filter %.c,$^) -lm -o $@

lint: ## check style, formatting, types and layers
	@$(SETUP)/debian.sh $(SETUP)/debian-run.txt
	@$(AS_OWNER) $(SETUP)/venv.sh dev
	$(AS_OWNER) $(PYTHON) -m ruff check .
	$(AS_OWNER) $(PYTHON) -m ruff format --check .
	$(AS_OWNER) $(PYTHON) -m mypy
	$(AS_OWNER) .venv/bin/lint-imports --no-cache

test: setup-test lint ## lint, then the quick unit and live tests; TESTS="..." goes to pytest
	$(PYTEST) --tier=quick $(TESTS)

test-slice: setup-test setup-guests ## what CI adds: the newest runtimes, Linux 6.1 and arm64
	@$(INSTALL_TOOLS) slice
	$(PYTEST) --tier=slice $(TESTS)

test-all: setup-test setup-guests lint ## lint, then every test, runtime version and guest
	@$(SETUP)/debian.sh $(SETUP)/debian-rest.txt
	@$(INSTALL_TOOLS) slice rest
	$(PYTEST) $(TESTS)

test-guests: setup-guests ## only the QEMU guests: the packages, containers, other kernels and arm64
	@$(INSTALL_TOOLS) rest
	$(PYTEST) tests/guests $(TESTS)

bench: setup-test ## run the benchmarks; BENCH=name picks one from tests/bench
	@$(SETUP)/debian.sh $(SETUP)/debian-rest.txt $(SETUP)/debian-bench.txt
	@$(INSTALL_TOOLS) slice rest
	@failed=; for name in $(BENCH); do \
		echo "== $$name"; $(BENCH_PYTHON) -m tests.bench.$$name || failed="$$failed $$name"; \
	done; [ -z "$$failed" ] || { echo "failed:$$failed" >&2; exit 1; }

# Every package wraps this tree. Of its steps only bcc needs root, as it creates maps.
tree: setup
	@$(SETUP)/debian.sh $(SETUP)/debian-package.txt
	@case $(MACHINE) in x86_64 | aarch64) ;; *) echo "ARCH must be amd64 or arm64" >&2; exit 1 ;; esac
	@$(AS_OWNER) sh -c 'rm -rf build/programs && mkdir -p build/programs'
	@$(AS_ROOT) $(PYTHON) -m deploy.package.compile_programs $(MACHINE) build/programs
	@$(AS_OWNER) env MICROMAMBA=$(MICROMAMBA) $(PYTHON) -m deploy.package.tree \
		$(MACHINE) build/programs $(TREE) build/mamba

dist: tree ## build a tarball in dist/, with its own Python; ARCH=amd64 or arm64 picks the processor
	@$(AS_OWNER) deploy/package/tarball.sh $(TREE) dist

deb: tree ## the same as a Debian package
	@$(AS_OWNER) deploy/debian/build.sh $(TREE) dist

rpm: tree ## the same as an RPM
	@$(AS_OWNER) deploy/rpm/build.sh $(TREE) dist

image: tree ## the same as an OCI archive
	@$(AS_OWNER) deploy/image/build.sh $(TREE) dist

clean: ## remove what the other targets made in this checkout
	rm -rf .venv build dist agent/*.egg-info .mypy_cache .ruff_cache $(DEMO_OUTPUT)
