# Gives the worker every NVIDIA GPU. The host needs the NVIDIA Container Toolkit.
#
# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up --build

services:
  worker:
    build:
      context: .
      args:
        EXTRAS: "[gpu]"
    # A GPU that the container cannot use is then an error, not a slow run on the CPU.
    command: [mnistsearch, worker, --device=gpu]
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]
