# The crate.
.PHONY: library header test-rust lint-rust format-rust

all: library
test: test-rust
lint: lint-rust
format: format-rust

library:
	$(CARGO) build --release --locked

# Rewrites include/memledger.h after a change to the C exports.
header:
	UPDATE_HEADER=1 $(CARGO) test --locked --test header

test-rust:
	$(CARGO) test --locked

lint-rust:
	CARGO="$(CARGO)" tests/sources.sh
	$(CARGO) fmt --check
	$(CARGO) clippy --locked --all-targets -- -D warnings
	RUSTDOCFLAGS="-D warnings" $(CARGO) doc --locked --no-deps

format-rust:
	$(CARGO) fmt
