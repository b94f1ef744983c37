# Gives the worker every NVIDIA GPU, beside its cores. The host needs the NVIDIA Container Toolkit.
#
# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up --build

services:
  worker:
    build:
      context: .
      args:
        EXTRAS: "[gpu]"
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]
