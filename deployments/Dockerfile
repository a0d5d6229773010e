# One image for the Prefect server and for workers. Build it from the repository's root:
#   docker build -f deployments/Dockerfile -t fairrelease .
# On Linux, torch brings its CUDA libraries, so the image also serves a GPU pool.
FROM python:3.11-slim

ENV DO_NOT_TRACK=1 \
    GX_ANALYTICS_ENABLED=false \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS=false

# LightGBM needs the OpenMP runtime.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists

COPY . /src
RUN pip install --no-cache-dir -c /src/constraints.txt '/src[azure,dask,gcs,postgres,privacy]' && rm -rf /src

RUN useradd --create-home fairrelease
USER fairrelease
WORKDIR /home/fairrelease
CMD ["prefect", "worker", "start", "--pool", "fairrelease", "--type", "process"]
