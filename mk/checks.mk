# The simulator, model checking, a library that depends on the crate, the soak test and fuzzing.
.PHONY: simulate test-model test-dependent test-soak soak fuzz lint-checks format-checks

test: test-model test-dependent test-soak
lint: lint-checks
format: format-checks

LOOM := RUSTFLAGS="--cfg loom" CARGO_TARGET_DIR=$(CURDIR)/target/loom

test-model:
	$(LOOM) $(CARGO) test --locked -p memledger --test model

# Built alone, so that it gets the crate without the features that libmemledger turns on.
test-dependent: library
	$(CARGO) build --locked -p dependent
	test "$$(nm -D --defined-only -j target/debug/libdependent.so | grep -v ^engine_)" = ""
	$(CC) -std=c99 $(WARNINGS) -pthread -Iinclude tests/dependent/host.c -o target/debug/host \
		-L$(LIBRARY_DIR) -Wl,-rpath,$(LIBRARY_DIR) -lmemledger -ldl
	target/debug/host target/debug/libdependent.so

SOAK_CALLS ?= 100000000
SEED ?= 1

target/soak/libchaos.so: $(wildcard tests/soak/*.[ch]) include/memledger.h | library
	mkdir -p $(@D)
	$(CC) -std=c11 -O2 $(WARNINGS) -shared -fPIC -pthread -Iinclude $(JNI_INCLUDES) \
		$(filter %.c,$^) -o $@ -L$(LIBRARY_DIR) -lmemledger

target/soak/Soak.class: $(wildcard tests/soak/*.java) | jar
	javac -Xlint:all -Werror --release 17 -cp $(JAR) -d $(@D) $^

test-soak: SOAK_CALLS = 1000000
# A hang fails too: the limit allows 30 microseconds a call, and two minutes.
soak test-soak: target/soak/libchaos.so target/soak/Soak.class
	timeout $$((120 + $(SOAK_CALLS) / 33000)) java --enable-native-access=ALL-UNNAMED \
		-cp $(JAR):target/soak -Djava.library.path=target/soak Soak $(SOAK_CALLS) $(SEED)

# libFuzzer's instrumentation, which stable Rust has. Naming the target spares the build scripts.
FUZZ_SECONDS ?= 60
FUZZ_FLAGS := -Cpasses=sancov-module $(addprefix -Cllvm-args=-sanitizer-coverage-,\
	level=4 inline-8bit-counters pc-table trace-compares)
FUZZ_RUN = mkdir -p target/fuzz/corpus/$(1) && RUSTFLAGS="$(FUZZ_FLAGS)" $(CARGO) run --locked \
	--release --manifest-path fuzz/Cargo.toml --target-dir target/fuzz --target host-tuple \
	--bin $(1) -- target/fuzz/corpus/$(1) -max_total_time=$(FUZZ_SECONDS) -timeout=10 \
	-artifact_prefix=target/fuzz/ -verbosity=0 -print_funcs=0 -print_final_stats=1

fuzz:
	$(call FUZZ_RUN,settings) -dict=fuzz/settings.dict
	$(call FUZZ_RUN,calls) -len_control=0

lint-checks:
	$(LOOM) $(CARGO) clippy --locked -p memledger --test model -- -D warnings
	$(CARGO) clippy --locked -p dependent -- -D warnings
	$(CARGO) fmt -p libmemledger -p dependent --check
	$(CARGO) fmt --manifest-path fuzz/Cargo.toml --check
	$(CARGO) clippy --locked --manifest-path fuzz/Cargo.toml --target-dir target -- -D warnings

format-checks:
	$(CARGO) fmt -p libmemledger -p dependent
	$(CARGO) fmt --manifest-path fuzz/Cargo.toml

COUNT ?= 100000

simulate:
	SIMULATE_SEED=$(SEED) SIMULATE_COUNT=$(COUNT) $(CARGO) test --locked --profile simulate \
		-p memledger --lib simulator -- --nocapture
