# The DataFusion and Arrow adapters. DataFusion takes minutes to compile, so `all` leaves it out.
.PHONY: test-arrow test-datafusion lint-datafusion format-datafusion

test: test-arrow test-datafusion
lint: lint-datafusion
format: format-datafusion

DATAFUSION := --manifest-path adapters/datafusion/Cargo.toml
DATAFUSION_BUILD := $(DATAFUSION) --locked --target-dir target/datafusion

test-arrow: library
	$(MAVEN) -pl arrow -am test -Dtest='dev/memledger/arrow/*Test' \
		-Dsurefire.failIfNoSpecifiedTests=false

# Its tests attach to the built library, and to a JVM that runs the jar.
test-datafusion: library jar
	$(CARGO) test $(DATAFUSION_BUILD)

lint-datafusion:
	$(CARGO) fmt $(DATAFUSION) --check
	$(CARGO) clippy $(DATAFUSION_BUILD) --all-targets -- -D warnings

format-datafusion:
	$(CARGO) fmt $(DATAFUSION)
