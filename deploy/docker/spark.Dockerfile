# docker build -f deploy/docker/spark.Dockerfile -t gatsy-spark .
FROM python:3.14-slim-trixie
RUN apt-get update && apt-get install -y --no-install-recommends openjdk-25-jre-headless procps tini \
    && ln -s /usr/lib/jvm/java-25-openjdk-"$(dpkg --print-architecture)" /opt/java \
    && rm -rf /var/lib/apt/lists/*
COPY . /opt/gatsy
RUN pip install --no-cache-dir -c /opt/gatsy/constraints.txt "/opt/gatsy[spark,text]" \
    && ln -s "$(python -c 'import pyspark; print(pyspark.__path__[0])')" /opt/spark \
    && useradd --uid 185 --create-home spark
# Spark on Kubernetes starts drivers and executors through this script.
COPY --from=apache/spark:4.3.0 /opt/entrypoint.sh /opt/decom.sh /opt/
ENV SPARK_HOME=/opt/spark JAVA_HOME=/opt/java PYSPARK_PYTHON=/usr/local/bin/python
USER 185
WORKDIR /home/spark
ENTRYPOINT ["/opt/entrypoint.sh"]
