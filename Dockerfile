FROM docker.io/library/python:3.14-slim

# "[gpu]" adds CUDA for TensorFlow. "[jax-cuda]" adds JAX on CUDA, for KERAS_BACKEND=jax.
ARG EXTRAS=""
COPY . /src
RUN pip install --no-cache-dir "/src${EXTRAS}"

# 999 is the Postgres image's user too, so one private password file serves every service.
# A new volume on /secrets takes that folder's owner.
RUN useradd --uid 999 --user-group --create-home mnistsearch \
    && install -d -o 999 -m 700 /secrets
USER 999
WORKDIR /home/mnistsearch
CMD ["mnistsearch", "worker"]
