# An image for stages on NVIDIA GPUs. Copy this folder beside your task file, and name it: `dockerfile: sandbox-cuda/Dockerfile`.
# PyTorch's packages bring CUDA's libraries, and the NVIDIA Container Toolkit brings the machine's driver.
FROM python:3.11-slim-bookworm

# torch.compile and Triton call a compiler while a recipe runs.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ \
    && rm -rf /var/lib/apt/lists/*

# A stage has no network, so all that a recipe may import is installed here.
COPY requirements.txt /requirements.txt
RUN pip install --no-cache-dir --requirement /requirements.txt

# No NVIDIA_VISIBLE_DEVICES: a stage gets the devices that are its own, and no others.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
