# The plugin's jobs on the latest release of each supported Spark, and beside Comet.
# One alone: `make test-matrix-4.0.5`, with any version, or `make test-matrix-comet`.
.PHONY: test-matrix test-matrix-comet

MATRIX_SPARKS := 3.4.4 3.5.10 4.0.5 4.1.4 4.2.1 4.3.0
MATRIX_TESTS := InstallTest,LocalJobsTest,RequiredGrantsTest,ElasticJobsTest,SpillBridgeTest,KillTest
MATRIX_TESTS := $(MATRIX_TESTS),OperatorTableTest,ShortPagesTest,KnownSqlTest,SafeTasksTest,UnsafeTasksTest
MATRIX_TESTS := $(MATRIX_TESTS),LoanRecallTest
# mk/spark.mk, which names these files, is read after this file.
MATRIX_INPUTS := spark-jar $(CURDIR)/target/spark/libengine.so

# $(call MATRIX_RUN,spark version,tests)
MATRIX_RUN = $(MAVEN) -P matrix -pl matrix -am test -Dtest=$(2) -Dsurefire.failIfNoSpecifiedTests=false \
	-Dmatrix.spark=$(1) -Dmatrix.scala=$(if $(filter 3.%,$(1)),2.12,2.13)

test-matrix: $(addprefix test-matrix-,$(MATRIX_SPARKS)) test-matrix-comet test-arrow-versions

test-matrix-%: $(MATRIX_INPUTS)
	$(call MATRIX_RUN,$*,$(MATRIX_TESTS))

test-matrix-comet: $(MATRIX_INPUTS)
	$(call MATRIX_RUN,4.1.4,CometTest) -P comet
