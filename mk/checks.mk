# Model checking and fuzzing.
.PHONY: test-model lint-model

test: test-model
lint: lint-model

LOOM := RUSTFLAGS="--cfg loom" CARGO_TARGET_DIR=$(CURDIR)/target/loom

test-model:
	$(LOOM) $(CARGO) test --locked --no-default-features --test model

lint-model:
	$(LOOM) $(CARGO) clippy --locked --no-default-features --test model -- -D warnings
