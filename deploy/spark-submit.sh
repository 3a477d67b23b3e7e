#!/usr/bin/env bash
# deploy/spark-submit.sh build_graph|graph_stats CONF --run-id ID [...]
#
# Submits a job with gatsy's Python environment packed beside it, for YARN or EMR. The nodes need only the same
# Python at the same path. Spark comes from the cluster, so the environment has no pyspark.
#
#   SPARK_MASTER       default: yarn
#   GATSY_ENVIRONMENT  the folder to build the environment in; delete it after upgrading gatsy
#   GATSY_EXTRAS       default: text; `method: style` needs text,style
#   SPARK_OPTIONS      more options for spark-submit, split at spaces
set -euo pipefail
home=$(cd "$(dirname "$0")/.." && pwd)
job=$1
shift
environment=${GATSY_ENVIRONMENT:-$home/.tools/environment}

if [[ ! -f $environment.tar.gz || ! -d $environment ]]; then
    "${PYTHON:-python3}" -m venv "$environment"
    pip=("$environment/bin/python" -m pip install --quiet -c "$home/constraints.txt")
    "${pip[@]}" "${home}[${GATSY_EXTRAS:-text}]" numba pandas venv-pack
    "${pip[@]}" --no-deps graphframes-py
    "$environment/bin/venv-pack" --quiet --force --prefix "$environment" --output "$environment.draft.tar.gz"
    mv "$environment.draft.tar.gz" "$environment.tar.gz"
fi

read -ra options <<<"${SPARK_OPTIONS:-}"
# The work is done in Python workers, outside the JVM's heap.
exec spark-submit --master "${SPARK_MASTER:-yarn}" --deploy-mode client \
    --archives "$environment.tar.gz#environment" \
    --conf spark.pyspark.driver.python="$environment/bin/python" \
    --conf spark.pyspark.python=./environment/bin/python \
    --conf spark.executor.memoryOverheadFactor=2 \
    "${options[@]}" "$home/jobs/$job.py" "$@"
