# The core Java module, and the format of all Java in the repository.
.PHONY: jar lint-java format-java

MVN ?= mvn
# For every module's steps. They depend on `library`, so Maven need not run Cargo.
MAVEN = $(MVN) -B -q -f $(CURDIR)/java-bindings/pom.xml -Dcargo.skip
JAR := $(CURDIR)/target/dist/memledger.jar
JAR_INPUTS := java-bindings/pom.xml java-bindings/core/pom.xml \
	$(shell find java-bindings/core/src/main -type f)

FORMATTER_VERSION := 1.28.0
FORMATTER := target/tools/google-java-format-$(FORMATTER_VERSION)-all-deps.jar
JAVA_SOURCES = $(shell find . -name target -prune -o -name '*.java' -print)

all: jar
lint: lint-java
format: format-java

jar: $(JAR)

$(LIBRARY): library ;

$(JAR): $(LIBRARY) $(JAR_INPUTS)
	$(MAVEN) -pl core -Dmaven.test.skip package
	install -D -m 644 java-bindings/core/target/memledger-0.1.0.jar $@

$(FORMATTER):
	$(MAVEN) -N dependency:copy -DoutputDirectory=$(CURDIR)/$(@D) \
		-Dartifact=com.google.googlejavaformat:google-java-format:$(FORMATTER_VERSION):jar:all-deps

lint-java: $(FORMATTER)
	@echo "google-java-format: checking; 'make format-java' fixes any file listed"
	@java -jar $(FORMATTER) --dry-run --set-exit-if-changed $(JAVA_SOURCES)

format-java: $(FORMATTER)
	@java -jar $(FORMATTER) --replace $(JAVA_SOURCES)
