# docker build -f deploy/docker/train.Dockerfile -t gatsy-train .
#
# torch's wheel brings CUDA and NCCL with it, so the node needs only NVIDIA's driver and container runtime.
# The default is the last torch that is built for CUDA 12, which runs on driver 525 or later, up to Hopper.
# For Blackwell, add --build-arg TORCH=2.15.0 --build-arg CUDA=cu132, which needs driver 580.
FROM python:3.14-slim-trixie
ARG TORCH=2.14.1
ARG CUDA=cu126
# Triton, which torch calls for some products, compiles its launchers as it runs.
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
RUN pip install --no-cache-dir --index-url "https://download.pytorch.org/whl/$CUDA" "torch==$TORCH"
COPY . /opt/gatsy
# The pins of torch and its CUDA libraries would replace that build.
RUN grep -Ev '^(torch==|triton==|nvidia-|cuda-)' /opt/gatsy/constraints.txt >/tmp/constraints.txt \
    && echo "torch==$TORCH+$CUDA" >>/tmp/constraints.txt \
    && pip install --no-cache-dir -c /tmp/constraints.txt "/opt/gatsy[train]" \
    && useradd --uid 1000 --create-home gatsy
# GKE mounts the driver under /usr/local/nvidia, and tells the loader nothing.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=$PATH:/usr/local/nvidia/bin
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
# Without a GPU, fail.
ENV GATSY_DEVICE=cuda
ENV TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1
USER 1000
WORKDIR /home/gatsy
ENTRYPOINT ["torchrun", "/opt/gatsy/jobs/train.py"]
