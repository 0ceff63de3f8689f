# An image for stages on CPUs. Copy this folder beside your task file, and name it: `dockerfile: sandbox-cpu/Dockerfile`.
FROM python:3.11-slim-bookworm

# For recipes that compile, as torch.compile and Cython do.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ \
    && rm -rf /var/lib/apt/lists/*

# A stage has no network, so all that a recipe may import is installed here.
COPY requirements.txt /requirements.txt
RUN pip install --no-cache-dir --requirement /requirements.txt
