# Each file in mk/ adds its own steps to these targets.
.PHONY: all test lint format bench clean
.DEFAULT_GOAL := all
# Cargo and Maven run their own jobs in parallel, and Maven runs must not overlap.
.NOTPARALLEL:

CARGO ?= cargo
# The rules look for their outputs here, whatever the user has set.
export CARGO_TARGET_DIR := $(CURDIR)/target
LIBRARY_DIR := $(CURDIR)/target/release
LIBRARY := $(LIBRARY_DIR)/libmemledger.so
WARNINGS := -Wall -Wextra -Werror -pedantic

include mk/rust.mk
include $(filter-out mk/rust.mk,$(sort $(wildcard mk/*.mk)))

clean:
	rm -rf target java-bindings/*/target
