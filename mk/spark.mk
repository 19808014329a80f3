# The Spark plugin, its examples, and all that runs against Spark's own classes.
.PHONY: spark-jar test-spark test-spark-junit test-spark-heap demo-spark demo-external-sort \
	bench-spark bench-spark-jobs clean-spark

SPARK_JAR := $(CURDIR)/target/dist/memledger-spark.jar
SPARK_DIR := $(CURDIR)/target/spark
SPARK_TESTS := $(CURDIR)/java-bindings/spark-tests
SPARK_JARS := $(SPARK_DIR)/4.3.0/jars
# Stands for those jars and for the classes of the Spark 4 test module, which fetches them.
SPARK4_BUILT := $(SPARK_DIR)/spark4.built
SPARK_MAVEN = $(MAVEN) -P spark-tests

SPARK_JNI = $(WARNINGS) -O2 -shared -fPIC -pthread -Iinclude $(JNI_INCLUDES)
SPARK_JAVA = SPARK_LOCAL_IP=127.0.0.1 java @$(SPARK_TESTS)/jvm.options \
	-Dlog4j2.configurationFile=$(SPARK_TESTS)/log4j2.properties
# Maven has Spark's jars but not its scripts; this is the class that spark-submit runs.
SPARK_SUBMIT = $(SPARK_JAVA) -Xmx1g -XX:TieredStopAtLevel=1 \
	-cp '$(SPARK_JARS)/*' org.apache.spark.deploy.SparkSubmit \
	--conf spark.memory.offHeap.enabled=true --conf spark.sql.warehouse.dir=$(SPARK_DIR)/warehouse
WITH_PLUGIN := --jars $(SPARK_JAR) --conf spark.plugins=dev.memledger.spark.MemledgerPlugin

all: spark-jar
test: test-spark
clean: clean-spark

spark-jar: $(SPARK_JAR)

$(SPARK_JAR): $(JAR) java-bindings/spark/pom.xml $(shell find java-bindings/spark/src/main -type f)
	$(MAVEN) -pl spark -am -Dmaven.test.skip package
	install -D -m 644 java-bindings/spark/target/memledger-spark.jar $@

$(SPARK4_BUILT): $(SPARK_JAR) $(shell find $(SPARK_TESTS) -name target -prune -o -type f -print)
	$(SPARK_MAVEN) -pl spark-tests/spark4 -am test-compile
	touch $@

$(SPARK_DIR)/libengine.so: $(SPARK_TESTS)/src/test/c/engine.c $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) -std=c99 $(SPARK_JNI) $< -o $@ -L$(LIBRARY_DIR) -lmemledger

$(SPARK_DIR)/libsorter.so: examples/external-sort/sorter_jni.cpp examples/external-sort/sorter.hpp $(LIBRARY)
	@mkdir -p $(@D)
	$(CXX) -std=c++17 $(SPARK_JNI) $< -o $@ -L$(LIBRARY_DIR) -lmemledger

$(SPARK_DIR)/examples.jar: $(wildcard examples/spark-demo/*.java examples/external-sort/*.java) $(SPARK4_BUILT)
	javac --release 17 -proc:none -Xlint:all,-path -Werror -cp '$(SPARK_JAR):$(SPARK_JARS)/*' \
		-d $(SPARK_DIR)/examples $(filter %.java,$^)
	jar cf $@ -C $(SPARK_DIR)/examples .

test-spark: test-spark-junit demo-external-sort demo-spark

# `make test-spark-junit SPARK_TEST=KillTest` runs one class.
SPARK_TEST ?= dev/memledger/spark/**/*Test
test-spark-junit: $(SPARK_JAR) $(SPARK_DIR)/libengine.so
	$(SPARK_MAVEN) -pl spark-tests/spark3,spark-tests/spark4 -am test \
		-Dtest='$(SPARK_TEST)' -Dsurefire.failIfNoSpecifiedTests=false

# Jobs that fill a real heap. Each starts a JVM, so they are no part of `make test`.
test-spark-heap:
	$(MAKE) test-spark-junit SPARK_TEST=RealHeapJobs

SPARK_DEMO = --master 'local[8]' --conf spark.memory.offHeap.size=64m --conf spark.rdd.compress=false \
	--class SparkDemo $(SPARK_DIR)/examples.jar
demo-spark: $(SPARK_DIR)/examples.jar
	@echo "A skewed hash join beside a cached table, with 8 task slots and 64 MiB. On stock Spark:"
	@$(SPARK_SUBMIT) $(SPARK_DEMO) 2>$(SPARK_DIR)/demo-stock.log | grep 'fails.*OutOfMemoryError'
	@echo "The same job in the same memory, with the plugin:"
	@rm -rf target/report
	@$(SPARK_SUBMIT) $(WITH_PLUGIN) --conf spark.memledger.report.dir=$(CURDIR)/target/report $(SPARK_DEMO)
	@page=$$(ls target/report/*.html) && echo "Who held the memory, and when: $$page"

demo-external-sort: $(SPARK_DIR)/examples.jar $(SPARK_DIR)/libsorter.so
	@$(SPARK_SUBMIT) $(WITH_PLUGIN) --master 'local[2]' --conf spark.memory.offHeap.size=8m \
		--conf spark.unsafe.exceptionOnMemoryLeak=true --class ExternalSort $^

SPARK_BENCH_PATH := $(SPARK_TESTS)/spark4/target/test-classes:$(SPARK_JAR):$(SPARK_JARS)/*
bench-spark: $(SPARK4_BUILT)
	@mkdir -p target/bench
	@$(SPARK_JAVA) -Xms2g -Xmx2g -cp '$(SPARK_BENCH_PATH)' \
		dev.memledger.spark.SparkBench target/bench/spark.tsv

# It has the text of the TPC-H queries.
SPARK_SQL_TESTS := $(SPARK_DIR)/spark-sql_2.13-4.3.0-tests.jar
$(SPARK_SQL_TESTS):
	$(MAVEN) -N dependency:copy -DoutputDirectory=$(@D) \
		-Dartifact=org.apache.spark:spark-sql_2.13:4.3.0:jar:tests

# JOBS_FORM=long adds on-heap joins, more sizes and all of TPC-H. JOBS='joins|spills' picks parts.
JOBS_FORM ?= short
JOBS ?= .*
bench-spark-jobs: $(SPARK4_BUILT) $(SPARK_SQL_TESTS)
	@mkdir -p target/bench
	@$(SPARK_JAVA) -Xms3g -Xmx3g -cp '$(SPARK_BENCH_PATH):$(SPARK_SQL_TESTS)' \
		dev.memledger.spark.JobsBench target/bench/spark-jobs.tsv $(SPARK_DIR)/tpch $(JOBS_FORM) '$(JOBS)' \
		>target/bench/spark-jobs.log 2>$(SPARK_DIR)/jobs-errors.log || \
		{ tail -n 40 $(SPARK_DIR)/jobs-errors.log; false; }

clean-spark:
	rm -rf $(SPARK_TESTS)/*/target
