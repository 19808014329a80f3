<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0"
         xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 https://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>dev.memledger</groupId>
    <artifactId>memledger-parent</artifactId>
    <version>${revision}</version>
  </parent>

  <artifactId>memledger-spark-tests</artifactId>
  <packaging>pom</packaging>

  <name>memledger's tests against Spark</name>
  <description>Each module runs the tests in src, and its own, on one Spark. Run `make test-spark`.</description>

  <modules>
    <module>spark3</module>
    <module>spark4</module>
  </modules>

  <properties>
    <shared.dir>${project.basedir}/..</shared.dir>
    <products.dir>${project.basedir}/../../../target</products.dir>
    <spark.home>${products.dir}/spark/${spark.version}</spark.home>
    <table.formats/>
    <maven.install.skip>true</maven.install.skip>
  </properties>

  <dependencies>
    <dependency>
      <groupId>dev.memledger</groupId>
      <artifactId>memledger</artifactId>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>dev.memledger</groupId>
      <artifactId>memledger-spark</artifactId>
      <version>${project.version}</version>
      <scope>test</scope>
    </dependency>
    <!-- A database for JDBC writes. -->
    <dependency>
      <groupId>com.h2database</groupId>
      <artifactId>h2</artifactId>
      <version>2.5.252</version>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <pluginManagement>
      <plugins>
        <plugin>
          <artifactId>maven-compiler-plugin</artifactId>
          <executions>
            <execution>
              <id>default-testCompile</id>
              <configuration>
                <compileSourceRoots>
                  <root>${shared.dir}/src/test/java</root>
                  <root>${project.basedir}/src/test/java</root>
                </compileSourceRoots>
                <proc>none</proc>
                <compilerArgs combine.children="append">
                  <!-- Spark's jars name others that are not there, and Byte Buddy's annotations. -->
                  <arg>-Xlint:-path,-classfile</arg>
                </compilerArgs>
              </configuration>
            </execution>
          </executions>
        </plugin>
        <plugin>
          <artifactId>maven-surefire-plugin</artifactId>
          <configuration>
            <argLine>"@${shared.dir}/jvm.options" -Xmx1g</argLine>
            <workingDirectory>${project.build.directory}</workingDirectory>
            <!-- Spark logs the failures that tests provoke. -->
            <redirectTestOutputToFile>true</redirectTestOutputToFile>
            <forkedProcessTimeoutInSeconds>1200</forkedProcessTimeoutInSeconds>
            <environmentVariables>
              <SPARK_HOME>${spark.home}</SPARK_HOME>
              <SPARK_SCALA_VERSION>${scala.version}</SPARK_SCALA_VERSION>
              <SPARK_LOCAL_IP>127.0.0.1</SPARK_LOCAL_IP>
            </environmentVariables>
            <systemPropertyVariables>
              <log4j2.configurationFile>${shared.dir}/log4j2.properties</log4j2.configurationFile>
              <test.jvmOptions>${shared.dir}/jvm.options</test.jvmOptions>
              <test.pluginJar>${products.dir}/dist/memledger-spark.jar</test.pluginJar>
              <test.tableFormats>${table.formats}</test.tableFormats>
              <test.pythonJobs>${shared.dir}/src/test/python/jobs.py</test.pythonJobs>
              <test.engine>${products.dir}/spark/libengine.so</test.engine>
            </systemPropertyVariables>
          </configuration>
        </plugin>
        <!-- Makes a SPARK_HOME for executors, the examples and the benchmark. -->
        <plugin>
          <artifactId>maven-dependency-plugin</artifactId>
          <executions>
            <execution>
              <id>spark-home</id>
              <phase>generate-test-resources</phase>
              <goals>
                <goal>copy-dependencies</goal>
              </goals>
              <configuration>
                <includeScope>provided</includeScope>
                <prependGroupId>true</prependGroupId>
                <outputDirectory>${spark.home}/jars</outputDirectory>
              </configuration>
            </execution>
          </executions>
        </plugin>
      </plugins>
    </pluginManagement>
  </build>
</project>
