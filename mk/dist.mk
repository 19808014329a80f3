# The jars and tarballs for every supported platform. docs/platforms.md describes them.
.PHONY: dist dist-libraries dist-install test-dist test-dist-x86_64 test-dist-aarch64 lint-dist

GLIBC := 2.17
ARCHITECTURES := x86_64 aarch64
CROSS := target/cross
DIST_PYTHON := $(CROSS)/python
TOOLCHAIN := $(CROSS)/toolchain
TEST_TOOLS := $(CROSS)/test-tools
LINTERS := $(CROSS)/linters
FETCH_TOOLS = $(DIST_PYTHON)/bin/python packaging/fetch_tools.py $(@D)

# The JVM's names for the processors, under which the jar holds the libraries.
OS_ARCH_x86_64 := amd64
OS_ARCH_aarch64 := aarch64

# conda-forge's Rust comes with a standard library for x86-64 only, so ARM's is built from source.
CROSS_CARGO := $(TOOLCHAIN)/bin/cargo
CARGO_x86_64 := $(CROSS_CARGO)
CARGO_aarch64 := RUSTC_BOOTSTRAP=1 $(CROSS_CARGO) -Zbuild-std

DIST_MAVEN = $(MAVEN) -P dist -Dmaven.test.skip

$(DIST_PYTHON)/fetched:
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet py-rattler==0.30.0
	touch $@

# Each compiler links against its sysroot, which is a real glibc of that version.
$(TOOLCHAIN)/fetched: mk/dist.mk $(DIST_PYTHON)/fetched
	$(FETCH_TOOLS) rust=1.95.0 rust-src=1.95.0 \
		$(foreach platform,64 aarch64,gcc_impl_linux-$(platform)=14.3 sysroot_linux-$(platform)=$(GLIBC))
	touch $@

$(TEST_TOOLS)/fetched: mk/dist.mk $(DIST_PYTHON)/fetched
	$(FETCH_TOOLS) openjdk=17 patchelf qemu-execve-aarch64
	touch $@

# Without builtin.specs, these compilers would write their own directory into the search path.
dist-library-%: TARGET = $*-unknown-linux-gnu
dist-library-%: TOOL = $(CURDIR)/$(TOOLCHAIN)/bin/$*-conda-linux-gnu
dist-library-%: BUILT = $(CROSS)/build/$(TARGET)/release/libmemledger.so
dist-library-%: $(TOOLCHAIN)/fetched
	env RUSTC=$(CURDIR)/$(TOOLCHAIN)/bin/rustc CC_$(TARGET)=$(TOOL)-gcc AR_$(TARGET)=$(TOOL)-ar \
		RUSTFLAGS='-Clinker=$(TOOL)-gcc -Clink-arg=-specs=builtin.specs' \
		$(CARGO_$*) build --release --locked --target $(TARGET) --target-dir $(CROSS)/build
	packaging/check-portable.sh $(BUILT) $(GLIBC)
	install -D $(BUILT) $(CROSS)/native/linux-$(OS_ARCH_$*)/libmemledger.so
	packaging/tarball.sh $(BUILT) $* target/dist

dist-libraries: $(addprefix dist-library-,$(ARCHITECTURES))

dist: dist-libraries
	$(DIST_MAVEN) -pl spark -am package
	install -m 644 java-bindings/*/target/dist/memledger.jar \
		java-bindings/*/target/dist/memledger-spark.jar target/dist

# Into the local Maven repository, where Spark's --packages looks too.
dist-install: dist-libraries
	$(DIST_MAVEN) install

test-dist: $(addprefix test-dist-,$(ARCHITECTURES))

$(addprefix test-dist-,$(ARCHITECTURES)): test-dist-%: dist $(TEST_TOOLS)/fetched
	packaging/test-dist.sh $* $(GLIBC)

lint: lint-dist

$(LINTERS)/fetched: mk/dist.mk $(DIST_PYTHON)/fetched
	$(DIST_PYTHON)/bin/pip install --quiet ruff==0.17.8 mypy==2.5.0
	$(FETCH_TOOLS) shellcheck=0.11
	touch $@

lint-dist: $(LINTERS)/fetched
	$(DIST_PYTHON)/bin/ruff check --no-cache packaging $(SPARK_TESTS)/src/test/python
	$(DIST_PYTHON)/bin/ruff format --no-cache --check packaging $(SPARK_TESTS)/src/test/python
	$(DIST_PYTHON)/bin/mypy --strict --cache-dir $(LINTERS)/mypy packaging
	$(LINTERS)/bin/shellcheck --external-sources .ci/run packaging/*.sh
