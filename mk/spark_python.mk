# PySpark jobs. They need Python 3.11, so they are no part of `make test`.
.PHONY: test-pyspark

PYTHON_LIBRARIES := $(CURDIR)/target/tools/pyspark-libraries
PYSPARK_HOMES := $(SPARK_DIR)/3.5.10/python $(SPARK_DIR)/4.3.0/python
PIP_INSTALL := python3 -m pip install --quiet --no-compile

# These versions serve both Sparks.
$(PYTHON_LIBRARIES):
	$(PIP_INSTALL) --only-binary :all: --target $@ pandas==2.2.3 pyarrow==18.1.0 numpy==1.26.4 setuptools

# Maven has fetched the jars, so only the Python half of the package is kept.
$(SPARK_DIR)/%/python:
	rm -rf $@.package
	$(PIP_INSTALL) --no-deps --target $@.package pyspark==$*
	mv $@.package/pyspark/python $@
	rm -rf $@.package

test-pyspark: $(PYTHON_LIBRARIES) $(PYSPARK_HOMES)
	PYTHONPATH=$(PYTHON_LIBRARIES) $(MAKE) test-spark-junit SPARK_TEST=PySparkJobs,PySparkSleepers
